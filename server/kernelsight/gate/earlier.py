"""What is kept of kernels and findings as they were."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelsight.binary.figures import block_of, figures_of
from kernelsight.gate.keys import code_of, line_of
from kernelsight.model.budgets import Figures
from kernelsight.model.findings import Finding
from kernelsight.model.kernel import Kernel, SameFault
from kernelsight.model.text import Place


@dataclass(frozen=True, eq=False)
class EarlierKernel:
    path: Path
    name: str
    signature: str
    arch: str
    compiler: str
    figures: Figures | None
    lines: Mapping[Place, int] = field(default_factory=dict)
    """Its instructions by source line. A report does not have them."""
    threads: int | None = None
    """Per block, where its occupancy is for a known launch."""

    @classmethod
    def of(cls, path: Path, kernel: Kernel, lines: Mapping[Place, int]) -> EarlierKernel:
        block, about = block_of(kernel), (kernel.name, kernel.signature, kernel.target.arch, kernel.compiler)
        return cls(path, *about, figures_of(kernel), lines, block.threads if block.threads_known else None)


@dataclass(frozen=True, eq=False)
class EarlierFinding:
    """One place of a finding, which may stand for several."""

    path: Path
    kernel: str
    rule: str
    severity: str
    message: str
    code: str | None
    """The text that it marks. None in a report of release 0.1.0."""
    line: str | None
    aspect: str = ""
    targets: frozenset[str] = frozenset()
    """Empty for all."""

    @classmethod
    def of(cls, path: Path, finding: Finding) -> list[EarlierFinding]:
        """`path` is that of the file in which it stands."""
        about = finding.kernel, finding.rule, finding.severity, finding.message
        spans = [finding.span, *(each.span for each in finding.related if isinstance(each, SameFault))]
        return [
            cls(path, *about, code_of(each), line_of(each), finding.aspect, frozenset(finding.targets))
            for each in spans
        ]
