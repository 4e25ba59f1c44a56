"""What rules say, and the edits that they suggest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kernelsight.model.kernel import Kernel, Problem, Related
from kernelsight.model.text import Edit, Span

Severity = Literal["error", "warning", "information", "hint"]
SERIOUS: tuple[Severity, ...] = ("error", "warning")


@dataclass(frozen=True)
class Proposal:
    """Edits that may mend a finding. The engine compiles them before anyone sees them."""

    title: str
    edits: tuple[Edit, ...]
    assumes: str = ""
    contest: str = ""
    """Proposals that share this name are spellings of one fix: the shortest is offered, if it saves any."""


@dataclass(frozen=True)
class Fix:
    """A proposal that was verified, with the kernel before and after it."""

    title: str
    edits: tuple[Edit, ...]
    before: Kernel
    after: Kernel


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    span: Span
    message: str
    """Plain text, with the user's own names in backticks."""
    related: tuple[Related, ...] = ()
    kernel: str = ""
    explains: tuple[Problem, ...] = ()
    """Compiler errors whose cause this is, and which are therefore not shown as well."""
    proposals: tuple[Proposal, ...] = ()
    fixes: tuple[Fix, ...] = ()
    """The preferred one first."""

    @property
    def serious(self) -> bool:
        return self.severity in SERIOUS
