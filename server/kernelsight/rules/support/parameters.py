"""The proposal to make a constant a runtime parameter."""

from __future__ import annotations

from functools import partial

from kernelsight.frontends.api import BakedValue, Dialect, RefusedError, Subject
from kernelsight.model.findings import Proposal
from kernelsight.model.tree import Function, Variable
from kernelsight.rules.support import either, propose


def is_constant(variable: Variable, dialect: Dialect) -> bool:
    """numba freezes every global, also a table or a NumPy number whose value is not known."""
    if variable.role not in ("global", "macro", "template"):
        return False
    frozen = dialect.language == "python" and bool(variable.shape or any(use.type.bits for use in variable.uses))
    return variable.value is not None or frozen


def of_baked(baked: BakedValue, name: str = "") -> Proposal:
    title = f"Make {name or baked.name} a runtime parameter"
    if len(baked.together) > 1:
        title = f"Make {either(baked.together).replace('`', '')} runtime parameters"
    try:
        edits, assumes, changes_results = baked.rewrite()
    except RefusedError as refusal:
        return Proposal(title, (), refusal=str(refusal))
    return Proposal(title, edits, assumes, changes_results=changes_results, safe=not assumes)


def of_constant(subject: Subject, program: Function, constant: Variable) -> Proposal:
    """A constant that a formatted number defines is that number."""
    assert subject.dialect
    for baked in subject.can.baked_values.baked_values(program) if subject.can.baked_values else ():
        if baked.how == "formatted" and baked.uses[0].variable is constant:
            return of_baked(baked, constant.name)
    edits = partial(subject.dialect.runtime_parameter, program, constant)
    return propose(f"Make {constant.name} a runtime parameter", edits)
