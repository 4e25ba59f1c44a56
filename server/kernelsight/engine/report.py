"""What is known of one version of one file."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source


class Stage(IntEnum):
    PLANNED = 0
    """The kernels are found."""
    COMPILED = 1
    """Errors, resources and counts are in."""
    CHECKED = 2
    """The machine code is read, and the rules have run."""
    DONE = 3
    """The fixes are verified."""


@dataclass(frozen=True)
class Report:
    source: Source
    stage: Stage
    subjects: tuple[Subject, ...] = ()
    findings: tuple[Finding, ...] = ()
    dependencies: frozenset[Path] = frozenset()
    """Files whose change makes it out of date."""

    @property
    def kernels(self) -> list[Kernel]:
        return [subject.kernel for subject in self.subjects if subject.listed]
