"""What a loop does on every trip alike: the registers that grow by a fixed step, and the tests that end it."""

from __future__ import annotations

from typing import NamedTuple

from kernelsight.binary.ptx.syntax import Instruction, type_bits
from kernelsight.dryrun.floats import is_float
from kernelsight.dryrun.program import Loop, Program, results, sources

_PURE = frozenset("mov add sub mul mad div rem shl shr and or xor not neg abs min max cvt cvta selp setp".split())
_SUMS = frozenset({"mov", "add", "sub", "neg", "cvt", "cvta"})


class Inductions(NamedTuple):
    stepping: list[str]
    """Of the registers that one trip leaves to the next."""
    others: list[str]
    tests: list[Instruction]
    """Comparisons of such values, which alone decide whether the loop ends."""


class _Definitions:
    def __init__(self, program: Program, loop: Loop) -> None:
        self._parameters = {each.name for each in program.parameters}
        always, at = {loop.latch}, loop.latch
        while at > loop.header:
            always.add(at := program.dominators[at])
        self.always = {each for each in always if each in loop and program.enclosing[each][-1] is loop}
        """The blocks that every trip runs once."""
        self._found: dict[str, Instruction | None] = {}
        """None for a register that a trip may set twice, or not at all."""
        for at in range(loop.header, loop.latch):
            for instruction in program.blocks[at].instructions:
                for name in results(instruction):
                    self._found[name] = instruction if name not in self._found and at in self.always else None
        self.carried = sorted(program.live[loop.header] & self._found.keys())
        self._fixed: dict[str, bool] = {}
        self._linear: dict[str, bool] = {}

    def _of_integers(self, name: str) -> Instruction | None:
        found = self._found.get(name)
        if not found or len(results(found)) > 1 or any(is_float(each) for each in found.modifiers if type_bits(each)):
            return None
        return None if {"hi", "sat", "cc"} & set(found.modifiers) else found

    def is_fixed(self, name: str) -> bool:
        if name not in self._found:
            return not name.startswith(("%clock", "%globaltimer"))
        if name not in self._fixed:
            self._fixed[name], found = False, self._found[name]
            if found and name not in self.carried:
                pure = found.opcode in _PURE or (found.opcode == "ld" and self._parameters.issuperset(sources(found)))
                self._fixed[name] = pure and all(map(self.is_fixed, sources(found)))
        return self._fixed[name]

    def _counts(self, name: str) -> bool:
        """Whether it is its own last value plus what is fixed."""
        at, seen = name, set()
        while (found := self._of_integers(at)) and found.opcode in _SUMS - {"neg"} and at not in seen:
            seen.add(at)
            changing = [each for each in sources(found) if not self.is_fixed(each)]
            if len(changing) != 1 or (found.opcode == "sub" and changing[0] != found.operands[1]):
                return False
            if (at := changing[0]) in self.carried:
                return at == name
        return False

    def is_linear(self, name: str) -> bool:
        """In the number of the trip."""
        if self.is_fixed(name):
            return True
        if name not in self._linear:
            self._linear[name] = False
            self._linear[name] = (name in self.carried and self._counts(name)) or self._is_linear_sum(name)
        return self._linear[name]

    def _is_linear_sum(self, name: str) -> bool:
        found = self._of_integers(name)
        if not found or found.opcode not in _SUMS | {"mul", "mad", "shl"} or not all(map(self.is_linear, sources(found))):
            return False
        fixed = [not isinstance(each, str) or self.is_fixed(each) for each in found.operands[1:3]]
        return found.opcode in _SUMS or fixed[1] or (fixed[0] and found.opcode != "shl")

    def tests(self, name: str) -> list[Instruction] | None:
        """The comparisons that a predicate is made of. None if there is more to it."""
        if self.is_fixed(name):
            return []
        if not (found := self._of_integers(name)) or name in self.carried:
            return None
        if found.opcode == "setp":
            return [found] if len(found.operands) == 3 and all(map(self.is_linear, sources(found))) else None
        parts = [self.tests(each) for each in sources(found)] if "pred" in found.modifiers else [None]
        return None if None in parts else [test for part in parts for test in part or ()]


def inductions(program: Program, loop: Loop) -> Inductions | None:
    """None where the number of trips cannot be told in advance."""
    definitions = _Definitions(program, loop)
    found = [definitions.tests(program.blocks[at].selector) if at in definitions.always else None for at in loop.exits]
    if None in found or not any(found):
        return None
    stepping = [name for name in definitions.carried if definitions.is_linear(name)]
    others = [name for name in definitions.carried if name not in stepping]
    return Inductions(stepping, others, [test for tests in found for test in tests or ()])
