"""Turns each instruction into a step. One that is not modelled gives an unknown result, or stops the run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection

import numpy as np

from kernelsight.binary.ptx.syntax import Address, Instruction, Vector, type_bits
from kernelsight.dryrun import accesses, floats, integers, merging, warps
from kernelsight.dryrun.doubts import OPAQUE, UNDEFINED, Lanes, StopError, chosen, excused, union, without
from kernelsight.dryrun.integers import UNSIGNED, Formula
from kernelsight.dryrun.merging import Merged
from kernelsight.dryrun.operands import doubt_of, kinds_of, parts_of, source
from kernelsight.dryrun.program import Program, results, sources
from kernelsight.dryrun.state import State, Step
from kernelsight.model.dry_run import Omission, SharedWidth

_NO_EFFECT = frozenset(
    "membar fence prefetch prefetchu nanosleep griddepcontrol setmaxnreg pmevent brkpt sust sured applypriority".split()
)
_UNKNOWN_ORDER = frozenset({"mbarrier", "tcgen05", "multimem", "mapa", "clusterlaunchcontrol", "tensormap"})
_WITH_ADDRESSES = frozenset({"ldmatrix", "stmatrix", "wmma", "tex", "tld4", "txq", "suld", "suq"})
LARGE, _BATCH = 2_000, 64
"""A program of so many instructions frees its registers, so many instructions at a time."""
_COMBINATIONS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def _computed(instruction: Instruction, formula: Formula) -> Step:
    result, compute = str(instruction.operands[0]), formula.compute
    given = [source(*pair) for pair in zip(instruction.operands[1:], formula.kinds, strict=True)]

    def step(state: State) -> None:
        state.write(result, compute(*[each.value(state) for each in given]), doubt_of(given, state) | formula.doubt)

    return step


def _absorbing(instruction: Instruction, formula: Formula, decides: Callable[[Lanes], Lanes]) -> Step:
    """Where one source decides the result, as 0 does in a product, the other's doubt does not count."""
    result = str(instruction.operands[0])
    given = [source(*pair) for pair in zip(instruction.operands[1:], formula.kinds, strict=True)]

    def step(state: State) -> None:
        values, doubts = [each.value(state) for each in given], [each.doubt(state) for each in given]
        doubt = doubts[0] | doubts[1]
        for value, own, other in zip(values, doubts, reversed(doubts), strict=True):
            if union(other) and (decided := decides(value)).any():
                doubt = excused(chosen(decided & (own == 0), 0, doubt), decided & (own & UNDEFINED == 0))
        state.write(result, formula.compute(*values), doubt)

    return step


def _select(instruction: Instruction, kind: str) -> Step:
    result, a, b, condition = instruction.operands
    yes, no, test = source(a, kind), source(b, kind), source(condition, "pred")

    def step(state: State) -> None:
        which, unsure = test.value(state), test.doubt(state)
        doubt = chosen(which, yes.doubt(state), no.doubt(state))
        if union(unsure):
            doubt = excused(doubt, np.atleast_1d((unsure != 0) & (unsure & UNDEFINED == 0))) | unsure
        state.write(str(result), np.where(which, yes.value(state), no.value(state)), doubt)

    return step


def _compare(instruction: Instruction, kind: str) -> Step | None:
    """`setp`, with its second result and its combination with a predicate."""
    if not (formula := floats.comparison(instruction.modifiers[0], kind)):
        return None
    if len(instruction.operands) == 3 and not isinstance(instruction.operands[0], Vector):
        return _computed(instruction, formula)
    combine = next((_COMBINATIONS[each] for each in instruction.modifiers if each in _COMBINATIONS), operator.and_)
    given = list(map(source, (*instruction.operands[1:], 1), (kind, kind, "pred")))

    def step(state: State) -> None:
        (a, b, other), doubt = (each.value(state) for each in given), doubt_of(given, state)
        holds = formula.compute(a, b)
        for result, value in zip(parts_of(instruction.operands[0]), (holds, ~holds), strict=False):
            state.write(str(result), combine(value, other), doubt)

    return step


def _unpack(instruction: Instruction, kind: str) -> Step:
    whole, names = source(instruction.operands[1], kind), parts_of(instruction.operands[0])
    bits = type_bits(kind) // len(names)

    def step(state: State) -> None:
        value, doubt = whole.value(state), whole.doubt(state)
        for at, name in enumerate(names):
            state.write(str(name), (value >> at * bits).astype(UNSIGNED[bits]), doubt)

    return step


def _is_in_space(instruction: Instruction) -> Step:
    address = source(instruction.operands[1], "s64")

    def step(state: State) -> None:
        addresses = state.sample.full(address.value(state))
        inside, known = np.zeros(len(addresses), bool), np.zeros(len(addresses), bool)
        for region, which in state.memory.split(addresses):
            inside |= which & instruction.modifiers[0].startswith(region.memory.space)
            known |= which
        state.write(str(instruction.operands[0]), inside, address.doubt(state) | chosen(known, 0, OPAQUE))

    return step


def _name(instruction: Instruction) -> str:
    kept = [each for each in instruction.modifiers[:2] if each in ("async", "bulk", "cluster", "arrive")]
    return ".".join((instruction.opcode, *kept))


def _unknown(program: Program, instruction: Instruction) -> Step:
    """Its results are all zero, so that no two threads seem to disagree."""
    names, zero = results(instruction), np.zeros(1, np.uint64)
    stores = instruction.opcode == "stmatrix" or "store" in instruction.modifiers
    stored = program.pointees(instruction) if stores else ()

    def step(state: State) -> None:
        for name in sources(instruction) if state.followed else ():
            assert state.followed
            state.followed.note_use(state.doubts[name])
        for name in names:
            state.write(name, zero, OPAQUE)
        state.memory.blur(stored, (), OPAQUE)
        if "sync" in instruction.modifiers:
            state.races.warps_meet()
        if names:
            state.omissions[Omission(instruction.mark, "instruction", instruction.opcode)] = None

    return step


def _stop(why: str) -> Step:
    def step(_: State) -> None:
        raise StopError(why)

    return step


def _arithmetic(instruction: Instruction, kinds: list[str]) -> Step | None:
    opcode, kind = instruction.opcode, kinds[0]
    modifiers = [each for each in instruction.modifiers if each not in kinds]
    if opcode == "mov" and isinstance(instruction.operands[0], Vector):
        return _unpack(instruction, kind)
    if opcode == "selp":
        return _select(instruction, kind)
    if opcode == "setp":
        return _compare(instruction, kind)
    formula: Formula | None
    if opcode in ("mov", "cvta"):  # every space has its own part of the one address space
        formula = Formula(lambda a: a, (kind,))
    elif opcode == "cvt":
        formula = floats.conversion(modifiers, *kinds) if len(kinds) == 2 else None
    elif floats.is_float(kind):
        formula = floats.formula(opcode, modifiers, kind)
    else:
        formula = integers.formula(opcode, modifiers, kinds)
    if not formula or len(formula.kinds) != len(instruction.operands) - 1:
        return None
    if opcode in ("and", "mul") and not floats.is_float(kind):
        return _absorbing(instruction, formula, lambda value: value == 0)
    if opcode == "or" and kind == "pred":
        return _absorbing(instruction, formula, lambda value: value)
    if opcode in ("div", "rem") and not floats.is_float(kind):
        return _division(instruction, formula)
    return _computed(instruction, formula)


def _division(instruction: Instruction, formula: Formula) -> Step:
    """The result for a divisor of zero is not specified."""
    result, a, b = instruction.operands
    given = [source(a, formula.kinds[0]), source(b, formula.kinds[1])]

    def step(state: State) -> None:
        dividend, divisor = (each.value(state) for each in given)
        doubt = doubt_of(given, state)
        if not divisor.all():
            doubt = chosen(divisor == 0, without(doubt, UNDEFINED) | OPAQUE, doubt)
        state.write(str(result), formula.compute(dividend, divisor), doubt)
        state.spent += 4

    return step


def _decode(program: Program, block: int, position: int, merged: Merged) -> Step:
    instruction = program.blocks[block].instructions[position]
    opcode, kinds = instruction.opcode, kinds_of(instruction)
    if opcode == "stop":
        return _stop(str(instruction.modifiers[0]))
    if opcode in _NO_EFFECT or (
        opcode == "cp" and any(each.startswith(("commit", "wait")) for each in instruction.modifiers)
    ):
        return lambda _: None
    step = accesses.decode(program, block, position, merged) or warps.decode(instruction)
    has_address = any(isinstance(each, Address) for each in instruction.operands) and opcode not in ("mov", "cvta")
    if not step and kinds and not has_address and 128 not in map(type_bits, kinds):
        step = _arithmetic(instruction, kinds) if results(instruction) else None
    if step:
        return step
    if opcode in _UNKNOWN_ORDER or opcode in ("bar", "barrier") or (has_address and opcode not in _WITH_ADDRESSES):
        return _stop(f"it uses `{_name(instruction)}`, which is not modelled")
    return _unknown(program, instruction)


def _forget(names: list[str]) -> Step:
    def step(state: State) -> None:
        for name in names:
            state.values.pop(name, None)
            state.doubts.pop(name, None)

    return step


def steps(program: Program, block: int, widths: Collection[SharedWidth]) -> list[Step]:
    instructions = program.blocks[block].instructions
    merged = merging.merged(instructions, widths, bool(program.enclosing[block]))
    done: dict[int, list[str]] = {}
    for name, position in program.last_uses(block).items() if program.size > LARGE else ():
        done.setdefault(min(position // _BATCH * _BATCH + _BATCH, len(instructions)) - 1, []).append(name)
    found = []
    for position in range(len(instructions)):
        found.append(_decode(program, block, position, merged))
        found += [_forget(done[position])] if position in done else []
    return found
