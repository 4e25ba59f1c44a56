"""What rules say, and the edits that they suggest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from kernelsight.model.dry_run import Access
from kernelsight.model.kernel import Kernel, Problem, Related, definition_key
from kernelsight.model.text import Edit, Span

Severity = Literal["error", "warning", "information", "hint"]
SERIOUS: tuple[Severity, ...] = ("error", "warning")
TOOL_ERROR = "tool-error"
"""Stands for the rule in a finding that says what was not checked. No setting or comment silences it."""
REGRESSION = "regression"
"""Stands for the rule in a finding that says how a kernel's figures are worse than a baseline's."""


@dataclass(frozen=True)
class Proposal:
    """Edits that may mend a finding. The engine compiles them before anyone sees them."""

    title: str
    edits: tuple[Edit, ...]
    assumes: str = ""
    contest: str = ""
    """Proposals that share this name are spellings of one fix: only the shortest is offered."""
    must_shrink: bool = False
    """It is pointless unless it saves instructions."""
    changes_results: bool = False
    refusal: str = ""
    """Why there are no edits, as a clause."""
    safe: bool = True
    """False where it rests on a condition that is not proved, or mends nothing in the program: it must be asked for."""
    moves_work: bool = False
    """It keeps the results, but gives the elements to other threads."""
    speeds_up: Access | None = None
    """The slow access of a dry run that it is for."""


@dataclass(frozen=True)
class Fix:
    """A proposal that was verified, with the kernel before and after it."""

    title: str
    edits: tuple[Edit, ...]
    before: Kernel
    after: Kernel
    changes_results: bool = False
    action: str = ""
    """The title of its proposal."""
    measured: bool = False
    """Its title has the verdict of a timed run."""
    safe: bool = True

    @property
    def in_fix_all(self) -> bool:
        return self.safe and not self.changes_results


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
    slower: tuple[Fix, ...] = ()
    """Verified, but no longer suggested: they were measured slower."""
    faded: bool = False
    """The code at its span was removed by the compiler."""
    signature: str = ""
    """Of the kernel's instantiation that it was found in."""
    aspect: str = ""
    """Tells apart the findings that one rule gives at one place."""
    excess: float = 0
    """Where instantiations give one finding, that with the greatest is shown."""
    targets: tuple[str, ...] = ()
    """The architectures that it is found on, where several were checked and it is not the same on all."""
    known: bool | None = None
    """Whether a baseline has it too. None without one."""
    earlier_namesakes: int = 0
    """Those of its kernel."""

    @property
    def kernel_key(self) -> str:
        return definition_key(self.kernel, self.earlier_namesakes)

    @property
    def serious(self) -> bool:
        return self.severity in SERIOUS

    @property
    def with_targets(self) -> str:
        """Its message, and the architectures that this holds for."""
        if len(self.targets) > 1:
            return f"{self.message} (On {self.targets[0]}, and likewise on {', '.join(self.targets[1:])}.)"
        return f"{self.message} (On {self.targets[0]}.)" if self.targets else self.message


@dataclass(frozen=True)
class Experiment:
    """What a rule yields when only further compiles can tell whether it has a finding."""

    variants: tuple[tuple[Edit, ...], ...]
    conclude: Callable[[Sequence[Kernel]], Sequence[Finding]]
    """Is given the kernel under each variant, if all of them compile."""
