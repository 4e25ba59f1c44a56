"""Loads, stores, atomics and asynchronous copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from kernelsight.binary.ptx.syntax import Address, Instruction, type_bits
from kernelsight.dryrun import atomics, bounds
from kernelsight.dryrun.doubts import (
    COMMON,
    DATA,
    OPAQUE,
    ORDER,
    SCALAR,
    UNDEFINED,
    UNSET,
    Doubt,
    Lanes,
    basis_of,
    chosen,
    collapsed,
    excused,
    of_lanes,
    spread,
    union,
    without,
)
from kernelsight.dryrun.integers import UNSIGNED, dtype
from kernelsight.dryrun.merging import Merged, width_of
from kernelsight.dryrun.operands import Source, doubt_of, kinds_of, parts_of, source
from kernelsight.dryrun.program import Program
from kernelsight.dryrun.sites import Site, Touch
from kernelsight.dryrun.state import State, Step
from kernelsight.model.dry_run import Action, Fault

_STRONG = frozenset({"volatile", "relaxed", "acquire", "release", "mmio"})
_FLOATS = {"float16": "f16", "float32": "f32", "float64": "f64", "complex64": "f32", "complex128": "f64"}
Loaded = tuple[Lanes, Doubt]


@dataclass(frozen=True)
class _Access:
    site: Site
    address: Source
    block: int
    pointees: frozenset[str]

    def touches(self, state: State) -> Iterator[Touch]:
        state.spent += 25
        reached = 0
        for touch in bounds.touches(state, self.site, self.address.value(state), self.address.doubt(state)):
            reached += len(touch.lanes)
            if touch.region.memory.space in ("global", "shared"):
                state.spent += state.traffic.note(touch, self.block, state.weights)
            yield touch
        if reached < len(state.lanes) and self.site.action == "write":
            state.memory.blur(self.pointees, (), OPAQUE)


def _of_touch(state: State, touch: Touch, value: Lanes) -> Lanes:
    return state.running(value) if touch.lanes is state.lanes else state.sample.full(value)[touch.lanes]


def _gathered(state: State, parts: Sequence[tuple[Touch, Loaded]], width: int) -> Loaded:
    """For every lane. One whose address was in no array gets an unknown value."""
    size = state.sample.size
    if len(parts) == 1 and len(parts[0][0].lanes) == size:
        return parts[0][1]
    values, doubts = np.zeros(size, UNSIGNED[8 * width]), np.full(size, OPAQUE, np.uint32)
    for touch, (value, doubt) in parts:
        values[touch.lanes], doubts[touch.lanes] = value, doubt
    whole = len(parts) == 1 and parts[0][0].lanes is state.lanes and isinstance(parts[0][1][1], int)
    return values, parts[0][1][1] if whole else doubts


def _invented(state: State, touch: Touch, kind: str, shift: int) -> Loaded:
    region, width = touch.region, type_bits(kind) // 8
    if type_bits(_FLOATS.get(region.element, "")) == 8 * width:
        kind = _FLOATS[region.element]
    offsets = touch.offsets + shift if shift else touch.offsets
    value = state.execution.inventions.contents(kind, width, offsets, region.base >> 41)
    if region.memory.space not in ("global", "const"):
        return value, OPAQUE
    if kind[0] == "f":
        return value, DATA
    if region.written:  # it may be a value of the kernel's own, which is not kept
        return value, OPAQUE
    return value, COMMON if 2 * np.count_nonzero(offsets[1:] != offsets[:-1]) < len(offsets) else DATA


def _unset(state: State, touch: Touch, doubt: Doubt, shift: int, width: int) -> Doubt:
    """The doubt of a load, of which some lanes find nothing written."""
    region, count = touch.region, len(touch.lanes)
    unset, unsure = spread(doubt, count) & UNSET != 0, spread(touch.doubt | touch.control, count)
    always = not region.written
    sure = unset & (unsure & (OPAQUE | ORDER | UNDEFINED) == 0 if always else unsure == 0)
    doubt = without(doubt, UNSET)
    if region.maybe_written or region.memory.space == "param" or not sure.any():
        return doubt | chosen(unset, OPAQUE, 0)
    at = int(sure.argmax())
    event = state.sample.event(touch.site.mark, touch.lanes[at], touch.site.action, touch.offsets[at] + shift, width)
    origin = state.faults.origin(Fault("unset", basis_of(int(unsure[at])), event, None, region.memory), always)
    return doubt | chosen(sure, origin, chosen(unset, OPAQUE, 0))


def _fetched(state: State, touch: Touch, kind: str, shift: int, register: str = "") -> Loaded:
    """One element of a vector."""
    region, width = touch.region, type_bits(kind) // 8
    if region.memory.symbol in state.parameters.numbers:
        value, doubt = state.parameters.load(region.memory.symbol, int(touch.offsets[0]) + shift, kind, register)
        alike = (touch.offsets == touch.offsets[0]).all()
        return value.repeat(len(touch.lanes)), touch.doubt | doubt | (0 if alike else SCALAR)
    if state.followed:
        touch = touch._replace(doubt=touch.doubt | state.followed.doubt(touch))
    if not region.keeps:
        value, doubt = _invented(state, touch, kind, shift)
        return value, doubt | touch.doubt
    value, doubt = region.read(region.positions(touch.lanes, touch.offsets) + shift, width)
    if union(touch.doubt):
        doubt = excused(doubt, np.atleast_1d(touch.doubt != 0))
    if union(doubt) & UNSET:
        doubt = _unset(state, touch, doubt, shift, width)
    return value, doubt | touch.doubt | region.haze


def _put(state: State, touch: Touch, values: Sequence[Lanes], doubts: Sequence[Doubt]) -> None:
    """The elements of a vector, with an entry for each of the touch's lanes."""
    region, site = touch.region, touch.site
    doubt = reduce(lambda a, b: a | b, doubts)
    if state.followed and region.memory.space in ("global", "shared"):
        state.followed.note_use(doubt | touch.doubt)
    if region.memory.space == "global":
        state.faults.note_output(site.mark, touch.lanes, doubt | touch.doubt, touch.control)
    if region.memory.space in ("global", "shared"):
        state.races.note(touch, state.meetings, values, doubt)
    if site.action == "write" or not region.keeps:
        region.written = True
        region.maybe_written |= not state.execution.setup.block and region.memory.space == "shared"
    if not region.keeps:
        return
    unsure = touch.doubt if region.memory.space == "param" else touch.doubt | touch.control
    if moved := without(union(touch.doubt), UNDEFINED):
        region.haze, region.maybe_written = region.haze | moved, region.maybe_written or site.action == "write"
    positions = region.positions(touch.lanes, touch.offsets)
    for at, (value, own) in enumerate(zip(values, doubts, strict=True)):
        if site.action == "write" and union(own) & UNDEFINED:
            own = excused(own, np.atleast_1d(without(unsure, UNDEFINED) != 0))
        region.write(positions + at * value.itemsize, value, own | unsure)


def _load(access: _Access, instruction: Instruction, kind: str) -> Step:
    names, width = [str(each) for each in parts_of(instruction.operands[0])], type_bits(kind) // 8
    signed, order = kind[0] == "s", ORDER if access.site.strong else 0
    is_constant = "nc" in instruction.modifiers

    def step(state: State) -> None:
        touches = list(access.touches(state))
        for touch in touches:
            if touch.region.memory.space in ("global", "shared") and not is_constant:
                state.races.note(touch, state.meetings)
        for at, name in enumerate(names):
            value, doubt = _gathered(state, [(e, _fetched(state, e, kind, at * width, name)) for e in touches], width)
            state.write(name, value.view(dtype(kind)) if signed else value, doubt | order)
            state.spent += 8

    return step


def _load_parameter(instruction: Instruction, address: Address, kind: str) -> Step:
    def step(state: State) -> None:
        for at, name in enumerate(map(str, parts_of(instruction.operands[0]))):
            value, doubt = state.parameters.load(address.base, address.offset + at * type_bits(kind) // 8, kind, name)
            state.write(name, value.view(dtype(kind)), doubt)

    return step


def _store(access: _Access, instruction: Instruction, kind: str) -> Step:
    elements = [source(each, f"b{type_bits(kind)}") for each in parts_of(instruction.operands[1])]

    def step(state: State) -> None:
        for touch in access.touches(state):
            values = [_of_touch(state, touch, each.value(state)) for each in elements]
            _put(state, touch, values, [of_lanes(each.doubt(state), touch.lanes) for each in elements])
            state.spent += 8 * len(elements)

    return step


def _updated(state: State, touch: Touch, name: str, kind: str, operands: list[Lanes], doubt: Doubt) -> Loaded:
    region = touch.region
    old, held = _fetched(state, touch, kind, 0)
    if not region.keeps:
        _put(state, touch, [old], [doubt])
        region.counter += len(old)
        return np.arange(region.counter - len(old), region.counter).astype(old.dtype), ORDER
    cells = region.positions(touch.lanes, touch.offsets)
    before, after = atomics.in_turn(name, cells, old.view(dtype(kind)), operands)
    state.spent += 40 if name == "add" else len(cells) // 6
    if name == "exch":  # it sets the cell, whatever that held
        region.written = True
    else:
        doubt = doubt | held
    if not isinstance(doubt, int):
        pooled = np.zeros(int(cells.max()) + 1, np.uint32)
        np.bitwise_or.at(pooled, cells, doubt)
        doubt = collapsed(pooled[cells])
    inexact = OPAQUE if kind[0] == "b" and name == "add" else DATA
    _put(state, touch, [after.view(old.dtype)], [doubt | inexact])
    return before.view(old.dtype), doubt | held | ORDER


def _atomic(access: _Access, instruction: Instruction, kind: str) -> Step | None:
    name = next(each for each in instruction.modifiers if each in atomics.UPDATES)
    kind = kind if kind in ("f32", "f64") or kind[0] in "su" else f"b{type_bits(kind)}"
    result = instruction.operands[0] if instruction.opcode == "atom" else "_"
    first = 2 if instruction.opcode == "atom" else 1
    if access.site.width != type_bits(kind) // 8:
        return None
    operands = [source(each, kind) for each in instruction.operands[first : first + (2 if name == "cas" else 1)]]

    def step(state: State) -> None:
        parts = []
        for touch in access.touches(state):
            given = [_of_touch(state, touch, each.value(state)) for each in operands]
            doubt = of_lanes(doubt_of(operands, state), touch.lanes)
            parts.append((touch, _updated(state, touch, name, kind, given, doubt)))
        state.write(str(result), *_gathered(state, parts, access.site.width))

    return step


def _copy(into: _Access, out_of: _Access, is_whole: bool) -> Step:
    """It is taken to be done at once, so a wait that is missing is not noticed. A partial copy may read nothing."""

    def step(state: State) -> None:
        read = list(out_of.touches(state)) if is_whole else []
        words = [
            _gathered(state, [(each, _fetched(state, each, "f32", shift)) for each in read], 4)[0]
            for shift in range(0, into.site.width, 4)
        ]
        for touch in into.touches(state):
            _put(state, touch, [_of_touch(state, touch, each) for each in words], [OPAQUE] * len(words))

    return step


def decode(program: Program, block: int, position: int, merged: Merged) -> Step | None:
    instruction = program.blocks[block].instructions[position]
    opcode, modifiers, kinds = instruction.opcode, instruction.modifiers, kinds_of(instruction)
    addresses = [each for each in instruction.operands if isinstance(each, Address)]

    def access(address: Address, action: Action, width: int) -> _Access:
        strong = action == "atomic" or not _STRONG.isdisjoint(modifiers)
        adds = action == "atomic" and not {"add", "inc", "dec"}.isdisjoint(modifiers)
        site = Site(instruction.mark, action, width, strong, merged.get(position), adds)
        return _Access(site, source(address, "s64"), block, program.pointees(instruction))

    if opcode == "cp" and modifiers[1:2] in (("ca",), ("cg",)) and isinstance(size := instruction.operands[2], int):
        is_whole = instruction.operands[3:4] in ((), (size,))
        return _copy(access(addresses[0], "write", size), access(addresses[1], "read", size), is_whole)
    remote = any(each in ("async", "bulk") or "cluster" in each for each in modifiers)
    if not addresses or not kinds or type_bits(kinds[0]) == 128 or remote:
        return None
    if opcode == "ld" and any(each.name == addresses[0].base for each in program.parameters):
        return _load_parameter(instruction, addresses[0], kinds[0])
    if opcode in ("ld", "ldu"):
        return _load(access(addresses[0], "read", width_of(instruction)), instruction, kinds[0])
    if opcode == "st":
        return _store(access(addresses[0], "write", width_of(instruction)), instruction, kinds[0])
    if opcode in ("atom", "red"):
        return _atomic(access(addresses[0], "atomic", width_of(instruction)), instruction, kinds[0])
    return None
