"""Every rule. A rule's module has its `NAME`, its `check`, and its page of the manual as its docstring."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Experiment, Finding
from kernelsight.rules import (
    argument_mismatch,
    bank_conflict,
    compile_error,
    compile_explosion,
    compiler_warning,
    data_race,
    dead_code,
    divergent_barrier,
    float64_promotion,
    host_constant,
    index_overflow,
    kernel_not_found,
    launch_limit,
    local_memory,
    loop_not_unrolled,
    misaligned_access,
    out_of_bounds,
    over_budget,
    recompile_per_value,
    register_spill,
    type_instability,
    uncoalesced_access,
    uncovered_data,
    uninitialized_read,
    wide_index,
)

_OF_DRY_RUNS = (
    bank_conflict, data_race, divergent_barrier, misaligned_access, out_of_bounds, uncoalesced_access, uncovered_data,
    uninitialized_read,
)  # fmt: skip
_MODULES = (
    argument_mismatch, compile_error, compile_explosion, compiler_warning, dead_code, float64_promotion, host_constant,
    index_overflow, kernel_not_found, launch_limit, local_memory, loop_not_unrolled, recompile_per_value,
    register_spill, type_instability, wide_index, over_budget, *_OF_DRY_RUNS,
)  # fmt: skip
CHECKS: dict[str, Callable[[Subject], Iterable[Finding | Experiment]]] = {each.NAME: each.check for each in _MODULES}
NAMES = tuple(CHECKS)
OF_DRY_RUNS = frozenset(each.NAME for each in _OF_DRY_RUNS)
"""These read a kernel's dry runs, and so run once it has them."""
OF_WRONG_RESULTS = frozenset(each.NAME for each in (argument_mismatch, host_constant, index_overflow, type_instability))
"""Their fixes mend what the kernel computes, and so may rightly change its addresses."""


def page(rule: str) -> str:
    """A rule's page of the manual, in Markdown."""
    return f"# {rule}\n\n{inspect.getdoc(_MODULES[NAMES.index(rule)])}\n"


def summary(rule: str) -> str:
    return page(rule).split("\n\n")[1]
