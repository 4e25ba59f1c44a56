"""The values of a kernel's parameters: those of the launch, and assumed ones for the rest."""

from __future__ import annotations

import numpy as np

from kernelsight.binary.ptx.syntax import type_bits
from kernelsight.dryrun import floats
from kernelsight.dryrun.doubts import SCALAR, Lanes
from kernelsight.dryrun.integers import UNSIGNED
from kernelsight.dryrun.inventions import USUAL, Inventions
from kernelsight.dryrun.memory import ALLOCATED, AddressSpace
from kernelsight.dryrun.program import Program, sources
from kernelsight.model.dry_run import Field, Memory, Setup


class Parameters:
    def __init__(self, program: Program, setup: Setup, memory: AddressSpace, inventions: Inventions) -> None:
        self._memory, self._inventions = memory, inventions
        self.numbers = {each.name: number for number, each in enumerate(program.parameters)}
        given = setup.parameters if len(setup.parameters) == len(program.parameters) else ()
        self._fields = {
            (number, field.offset): field
            for number, fields in enumerate(given)
            for field in fields
            if field.kind == "pointer" or len(fields) == 1 or 8 * len(fields) == program.parameters[number].size
        }
        """A structure of another size than was thought has only its pointer where it was thought."""
        self._pointers: dict[tuple[int, int], int] = {}
        self._converted = {name for e in program.instructions() if e.opcode == "cvta" for name in sources(e)}

    def pointer(self, number: int, offset: int) -> int:
        if (number, offset) not in self._pointers:
            field = self._fields.get((number, offset))
            size = field.value if field else None
            memory = Memory("global", "" if field else f"{number}+{offset}", field.argument if field else None, size)
            region = self._memory.add(memory, 1 if size is None else ALLOCATED)
            if field:
                region.element, region.element_bytes = field.element, field.element_bytes
            self._pointers[number, offset] = region.base
        return self._pointers[number, offset]

    def _integer(self, field: Field | None, bits: int) -> tuple[int, int]:
        if field and field.value is not None:
            return field.value, SCALAR if field.assumed else 0
        return self._inventions.integer if bits > 8 else int(self._inventions is USUAL), SCALAR

    def _real(self, number: int) -> float:
        """Neighbouring parameters differ, as the two ends of a range must."""
        follows_a_float = sum(each.kind == "float" for (at, _), each in self._fields.items() if at < number) % 2
        return self._inventions.real * (16 if follows_a_float else 1)

    def load(self, name: str, offset: int, kind: str, register: str) -> tuple[Lanes, int]:
        """The bits and their doubt. What nothing is known of is a pointer if `register` is converted like one."""
        number, bits = self.numbers[name], type_bits(kind)
        field = self._fields.get((number, offset))
        if bits == 64 and (field.kind == "pointer" if field else register in self._converted):
            return np.array([self.pointer(number, offset)], np.uint64), 0
        if bits > 8 and (floats.is_float(kind) or (field and field.kind == "float")):
            return floats.encoded(f"f{bits}", np.array([self._real(number)])).view(UNSIGNED[bits]), SCALAR
        value, doubt = self._integer(field if field and field.kind == "integer" else None, bits)
        return np.array([value % (1 << bits)], UNSIGNED[bits]), doubt
