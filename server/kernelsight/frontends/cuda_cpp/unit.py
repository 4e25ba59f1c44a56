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
from kernelsight.syntax.cpp.outline import Item, outline
from kernelsight.syntax.cpp.preprocessor import Preprocessed, preprocess
from kernelsight.toolchain.nvcc import real_path


@dataclass(frozen=True, eq=False)
class Unit:
    main: Path
    texts: Mapping[Path, MappedText]
    """The main text and the user's headers, by the name that the compiler knows each under."""
    flags: tuple[str, ...] = ()
    included_at: Mapping[Path, Span] = field(default_factory=dict)
    """For each header, the first `#include` of it."""
    arch: str = ""
    """Where it is given, `#if __CUDA_ARCH__` is decided."""

    @cached_property
    def _defines(self) -> dict[str, str]:
        defines = (flag[2:].partition("=") for flag in self.flags if flag.startswith("-D"))
        own = {"__CUDA_ARCH__": self.arch.removeprefix("sm_").rstrip("af") + "0"} if self.arch else {}
        return own | {name: text if sign else "1" for name, sign, text in defines}

    @cached_property
    def _preprocessed(self) -> Preprocessed:
        return preprocess(self.main, self.texts, self._defines)

    @property
    def live(self) -> Mapping[Path, str]:
        """The texts, with what `#if` leaves out blanked."""
        return self._preprocessed.texts

    @property
    def reached(self) -> frozenset[Path]:
        """The texts that an `#include` in compiled code leads to."""
        return self._preprocessed.reached

    @cached_property
    def outlines(self) -> dict[Path, list[Item]]:
        return {path: outline(text) for path, text in self.live.items()}

    @cached_property
    def declarations(self) -> Declarations:
        return Declarations(self.texts.values(), self._defines, self.live.values())

    @cached_property
    def launch_sites(self) -> list[LaunchSite]:
        try:
            return launch_sites(self.declarations)
        except RecursionError:
            return []

    def include_of(self, header: Path, within: Path) -> Span | None:
        """The `#include` in one file that leads to a header."""
        span = self.included_at.get(header)
        while span and span.path != within:
            span = self.included_at.get(span.path)
        return span

    def line(self, result: Result, file: str, line: int) -> Span | None:
        text = self.texts.get(real_path(result, file))
        return text.locate_line(line - 1) if text and line else None

    def locator(self, result: Result) -> Locator:
        def locate(file: str, line: int) -> Place | None:
            span = self.line(result, file, line)
            return span.place if span else None

        return locate
