"""Tells whether a function defines a numba kernel anew at each of its calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from kernelsight.frontends.api import Redefinition
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.frontends.python_host import is_memoised
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.model.text import Edit


def in_one_program(made: Sequence[Dispatcher]) -> list[Dispatcher]:
    """The most of some kernels that one file's code leads to. Several scripts that each make one are no fault."""
    by_program: dict[object, list[Dispatcher]] = defaultdict(list)
    for each in made:
        by_program[each.made.event and each.made.event.program].append(each)
    return max(by_program.values(), key=len, default=[])


def _is_launched_at_once(kernel: Dispatcher) -> bool:
    """In the very call that defines it, which defines it under no condition."""
    scope = kernel.function.scope
    body = scope.function.node.body if scope.function else None
    is_plain = isinstance(body, list) and kernel.node in body
    return is_plain and any(each.site and each.site.scope is scope for each in kernel.launches)


def redefinition(
    run: Interpreter, made: Sequence[Dispatcher], hoist: Callable[[], Sequence[Edit]]
) -> Redefinition | None:
    """Of the kernels that are made from one `def`. None where they are kept, or stand at the top level."""
    scope = made[0].function.scope
    if scope.function is None or is_memoised(scope) or made[0].options.keywords.get("cache"):
        return None
    launched = in_one_program([each for each in made if each.launches])
    at_once = list(filter(_is_launched_at_once, launched))
    count = sum(not each.made.doubted or each in at_once for each in launched)
    in_loop = any(each.made.event and each.made.event.repeats for each in at_once)
    name, is_uncalled = scope.function.name, len(made) == 1 and scope.function.node in run.calls.entered_blindly
    has_unseen_callers = bool(at_once) and is_uncalled and not name.startswith(("main", "test", "bench"))
    return Redefinition(name, count, in_loop, has_unseen_callers, hoist)
