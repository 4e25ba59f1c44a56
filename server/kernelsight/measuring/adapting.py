"""Derives the fixed kernel's launch from the original's, since a fix may add a parameter or change the block."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelsight.measuring.inputs import Inputs, Number, UnmeasurableError, Value
from kernelsight.measuring.origins import made_up, static_value
from kernelsight.measuring.parameters import Parameter
from kernelsight.model.findings import Fix
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.tree import Function, Node


def _replaced_by(name: str, program: Function | None, fix: Fix) -> Iterator[Node]:
    """What the original kernel has where the fixed one reads a new parameter."""
    spans = [edit.span for edit in fix.edits if re.fullmatch(rf"\(?{re.escape(name)}\)?", edit.text)]
    for node in program.nodes() if program else ():
        if node.kind in ("name", "number", "member", "unary") and (span := node.span):
            kept_its_name = node.variable and node.variable.role != "local" and node.variable.name == name
            if kept_its_name or any(each.contains(span) for each in spans):
                yield node


def _new_value(at: int, parameter: Parameter, program: Function | None, fix: Fix) -> Value:
    for node in _replaced_by(parameter.name, program, fix):
        if node.value is not None and not parameter.takes_array:
            return Number(node.value)
        if node.variable and node.variable.shape and parameter.takes_array:
            return made_up(Argument(dtype=parameter.dtype, shape=node.variable.shape), parameter.name)
    for launch in fix.after.launches:
        if launch.arguments and at < len(launch.arguments):
            return static_value(launch.arguments[at], parameter.name)
    raise UnmeasurableError(f"the value of the new parameter `{parameter.name}` is not known")


def _padded(extents: Sequence[int]) -> tuple[int, ...]:
    return (*extents, 1, 1)[:3]


def _changed_launches(fix: Fix) -> list[tuple[Launch, Launch]]:
    old, new = ([each for each in kernel.launches if each.span] for kernel in (fix.before, fix.after))
    pairs = zip(old, new, strict=False)
    return [(a, b) for a, b in pairs if (a.grid, a.block, a.shared) != (b.grid, b.block, b.shared)]


def _reshaped(inputs: Inputs, fix: Fix) -> Inputs:
    """With the fix's block. The grid is the fix's too if it is that very launch, and else covers as many threads."""
    if not (changed := _changed_launches(fix)) or not inputs.block:
        return inputs
    old, new = next(((a, b) for a, b in changed if _padded(a.block or ()) == _padded(inputs.block)), (None, None))
    if old is None or new is None or new.block is None or new.shared is None:
        raise UnmeasurableError(f"the fix changes a launch whose block is not that of {inputs.origin}")
    if old.grid and new.grid and _padded(old.grid) == _padded(inputs.grid):
        grid = new.grid
    else:
        axes = zip(_padded(inputs.grid), _padded(inputs.block), _padded(new.block), strict=True)
        grid = tuple(-(-blocks * before // after) for blocks, before, after in axes)
    return replace(inputs, grid=grid, block=new.block, shared=inputs.shared if old.shared == new.shared else new.shared)


def adapted(
    inputs: Inputs, fix: Fix, program: Function | None, old: Sequence[Parameter], new: Sequence[Parameter]
) -> Inputs:
    """`program` is the original's. Raises UnmeasurableError."""
    known = {parameter.name: value for parameter, value in zip(old, inputs.arguments, strict=True)}
    values = [
        known[each.name] if each.name in known else _new_value(at, each, program, fix) for at, each in enumerate(new)
    ]
    tables = [each.name for each in new if each.takes_array and each.name not in known]
    notes = tuple(f"The table `{name}` is passed with made-up contents." for name in tables)
    return _reshaped(replace(inputs, arguments=tuple(values), notes=inputs.notes + notes, comparable=not tables), fix)
