"""The texts that one compile reads, and the way back from the compiler's names and lines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kernelsight.binary.sass import Locator
from kernelsight.launches.cpp import LaunchSite, launch_sites
from kernelsight.model.jobs import Result
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Place, Span
from kernelsight.syntax.cpp.declarations import Declarations
from kernelsight.toolchain.nvcc import real_path


@dataclass(frozen=True, eq=False)
class Unit:
    main: Path
    texts: Mapping[Path, MappedText]
    """The main text and the user's headers, by the name that the compiler knows each under."""
    flags: tuple[str, ...] = ()
    included_at: Mapping[Path, Span] = field(default_factory=dict)
    """For each header, the `#include` in the main text that leads to it."""

    @cached_property
    def declarations(self) -> Declarations:
        defines = (flag[2:].partition("=") for flag in self.flags if flag.startswith("-D"))
        return Declarations(self.texts.values(), {name: text if sign else "1" for name, sign, text in defines})

    @cached_property
    def launch_sites(self) -> list[LaunchSite]:
        try:
            return launch_sites(self.declarations)
        except RecursionError:
            return []

    def line(self, result: Result, file: str, line: int) -> Span | None:
        text = self.texts.get(real_path(result, file))
        return text.locate_line(line - 1) if text and line else None

    def locator(self, result: Result) -> Locator:
        def locate(file: str, line: int) -> Place | None:
            span = self.line(result, file, line)
            return span.place if span else None

        return locate
