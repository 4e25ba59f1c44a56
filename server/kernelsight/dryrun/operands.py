"""Reads an instruction's operands as arrays of the type that it asks for."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelsight.binary.ptx.syntax import Address, Instruction, Negated, Operand, Vector, type_bits
from kernelsight.dryrun import floats
from kernelsight.dryrun.doubts import Doubt, Lanes
from kernelsight.dryrun.integers import UNSIGNED, dtype
from kernelsight.dryrun.state import State


class Source(NamedTuple):
    value: Callable[[State], Lanes]
    doubt: Callable[[State], Doubt]


def kinds_of(instruction: Instruction) -> list[str]:
    return [each for each in instruction.modifiers if type_bits(each)]


def parts_of(operand: Operand) -> tuple[Operand, ...]:
    return operand.parts if isinstance(operand, Vector) else (operand,)


def as_type(value: Lanes, kind: Lanes) -> Lanes:
    """The low bits of a register."""
    if value.itemsize != kind.itemsize:
        value = value.astype(UNSIGNED[8 * kind.itemsize])
    return value.view(kind)


def _constant(number: int | float, kind: str) -> Lanes:
    bits = type_bits(kind)
    if isinstance(number, float):
        return floats.encoded(f"f{bits}", np.array([number])).view(dtype(kind))
    return np.array([number != 0 if bits == 1 else number % (1 << bits)], UNSIGNED[bits]).view(dtype(kind))


def source(operand: Operand, kind: str) -> Source:
    wanted = dtype(kind)
    if isinstance(operand, str):
        name = operand

        def read(state: State) -> Lanes:
            value = state.values[name]
            return value if value.dtype == wanted else as_type(value, wanted)

        return Source(read, lambda state: state.doubts[name])
    if isinstance(operand, Negated):
        plain = source(operand.name, kind)
        return Source(lambda state: ~plain.value(state), plain.doubt)
    if isinstance(operand, Address):
        base, offset = source(operand.base or 0, kind), _constant(operand.offset, kind)
        return Source(lambda state: base.value(state) + offset, base.doubt) if operand.offset else base
    if isinstance(operand, Vector):
        return _packed([source(each, f"b{type_bits(kind) // len(operand.parts)}") for each in operand.parts], kind)
    constant = _constant(operand, kind)
    return Source(lambda _: constant, lambda _: 0)


def _packed(parts: list[Source], kind: str) -> Source:
    bits = type_bits(kind)

    def value(state: State) -> Lanes:
        whole = np.zeros(1, UNSIGNED[bits])
        for at, part in enumerate(parts):
            whole = whole | part.value(state).astype(whole.dtype) << at * bits // len(parts)
        return whole.view(dtype(kind))

    return Source(value, lambda state: doubt_of(parts, state))


def doubt_of(sources: list[Source], state: State) -> Doubt:
    doubt = 0
    for each in sources:
        doubt = doubt | each.doubt(state)
    return doubt
