"""What a loop does on every trip alike: the registers that grow by a fixed step, and the tests that end that."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from kernelsight.binary.ptx.syntax import Instruction, Operand, names_in, type_bits
from kernelsight.dryrun.floats import is_float
from kernelsight.dryrun.program import Loop, Program, results, sources

_PURE = frozenset("mov add sub mul mad div rem shl shr and or xor not neg abs min max cvt cvta selp setp".split())


class Inductions(NamedTuple):
    stepping: list[str]
    """Of the registers that one trip leaves to the next."""
    others: list[str]
    tests: Collection[Instruction]
    """Comparisons of such values. While none changes its answer, the loop goes on, and the steps stay the same."""


class _Form(NamedTuple):
    """A value as a sum of multiples of what the last trip left, and of what is the same on all trips."""

    terms: dict[str, bool]
    """For each register, whether its factor is one."""
    tests: frozenset[Instruction] = frozenset()
    """It holds while these keep their answers."""

    def plus(self, other: _Form) -> _Form:
        twice = dict.fromkeys(self.terms.keys() & other.terms.keys(), False)
        return _Form(self.terms | other.terms | twice, self.tests | other.tests)

    def scaled(self) -> _Form:
        return _Form(dict.fromkeys(self.terms, False), self.tests)


_FIXED = _Form({})


def _sum(forms: list[_Form]) -> _Form:
    return forms[0].plus(_sum(forms[1:])) if forms else _FIXED


def _combined(instruction: Instruction, forms: list[_Form]) -> _Form | None:
    """The form of an instruction's result, from those of its sources."""
    opcode, modifiers = instruction.opcode, instruction.modifiers
    if not any(each.terms for each in forms):
        return _sum(forms)
    if any(is_float(each) and type_bits(each) for each in modifiers) or {"hi", "sat", "cc"} & set(modifiers):
        return None
    if opcode == "setp" and len(forms) == 2:
        return _Form({}, _sum(forms).tests | {instruction})
    if opcode in ("mov", "cvt", "cvta", "add") and len(sources(instruction)) <= len(forms):
        return _sum(forms)
    if opcode in ("sub", "neg"):
        return _sum([*forms[:-1], forms[-1].scaled()])
    if opcode == "selp":
        either = _sum(forms)
        return either._replace(terms=forms[0].terms) if forms[0].terms == forms[1].terms else either.scaled()
    if (opcode in ("mul", "mad", "shl") and not forms[1].terms) or (opcode in ("mul", "mad") and not forms[0].terms):
        return _sum([_sum(forms[:2]).scaled(), *forms[2:]])
    return None


class _Trip:
    """The form of each register at the end of a trip. One with no form has None."""

    def __init__(self, program: Program, loop: Loop) -> None:
        always, at = {loop.latch}, loop.latch
        while at > loop.header:
            always.add(at := program.dominators[at])
        self.always = {each for each in always if each in loop and program.enclosing[each][-1] is loop}
        """The blocks that every trip runs once."""
        blocks = range(loop.header, loop.latch)
        written = {name for at in blocks for each in program.blocks[at].instructions for name in results(each)}
        self.carried = sorted(program.live[loop.header] & written)
        self.forms: dict[str, _Form | None] = dict.fromkeys(written)
        self.forms |= {name: _Form({name: True}) for name in self.carried}
        self.compared: dict[Instruction, set[str]] = {}
        """The registers that each test's operands are made from."""
        self.selectors: dict[int, _Form | None] = {}
        self._parameters = {each.name for each in program.parameters}
        for at in blocks:
            for instruction in program.blocks[at].instructions:
                self.forms |= dict.fromkeys(results(instruction), self._of(instruction) if at in self.always else None)
            self.selectors[at] = self._of_operand(program.blocks[at].selector) if at in self.always else None

    def _of_operand(self, operand: Operand) -> _Form | None:
        forms = [
            None if name.startswith(("%clock", "%global")) else self.forms.get(name, _FIXED)
            for name in names_in(operand)
        ]
        return None if None in forms else _sum([each for each in forms if each is not None])

    def _of(self, instruction: Instruction) -> _Form | None:
        if instruction.opcode == "ld" and self._parameters.issuperset(sources(instruction)):
            return _FIXED
        given = list(map(self._of_operand, instruction.operands[1:]))
        if instruction.opcode not in _PURE or None in given or len(results(instruction)) != 1:
            return None
        forms = [each for each in given if each is not None]
        if instruction.opcode == "setp":
            self.compared[instruction] = set(_sum(forms).terms)
        return _combined(instruction, forms)

    def holds(self, form: _Form | None, linear: set[str]) -> bool:
        return form is not None and linear >= set(form.terms).union(*(self.compared[each] for each in form.tests))

    def linear(self) -> set[str]:
        """Those that add what is fixed to their own last value, and those that are made from such."""
        forms = {name: form for name in self.carried if (form := self.forms[name]) is not None}
        counters = {name for name, form in forms.items() if form.terms == {name: True}}
        found = counters | {name for name, form in forms.items() if counters.issuperset(form.terms)}
        while lost := {name for name in found if not self.holds(forms[name], found)}:
            found -= lost
        return found


def inductions(program: Program, loop: Loop) -> Inductions | None:
    """None where the number of trips cannot be told in advance."""
    trip = _Trip(program, loop)
    linear, ends = trip.linear(), [trip.selectors[at] for at in loop.exits]
    if not ends or not all(each is not None and not each.terms and trip.holds(each, linear) for each in ends):
        return None
    tests = {test for form in (*ends, *map(trip.forms.get, linear)) if form is not None for test in form.tests}
    return Inductions(sorted(linear), [name for name in trip.carried if name not in linear], tests)
