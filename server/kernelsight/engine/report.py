"""What is known of one version of one file."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.results import FileResult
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
    provisional: bool = False
    """The rules have run on the edited kernels. The findings of the others are the last version's, moved."""

    @property
    def kernels(self) -> list[Kernel]:
        return [subject.kernel for subject in self.subjects if subject.listed]

    @property
    def new_findings(self) -> list[Finding]:
        """The command line's printers take a report too."""
        return self.result.new_findings

    @property
    def result(self) -> FileResult:
        """Without the subjects, which keep the file's syntax trees and interpreter alive for hovers and edits."""
        return FileResult(self.source, tuple(self.kernels), self.findings)
