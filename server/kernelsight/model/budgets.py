"""The figures that a team can hold a kernel to: budgets, and how far each may grow."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple


class Figures(NamedTuple):
    """The names are those of budgets, and of the JSON report."""

    registers: int
    instructions: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    occupancy: int | None
    """In percent. None for an architecture whose limits are not known."""


UNITS = {
    "registers": " registers",
    "instructions": " instructions",
    "spill_bytes": " bytes of spills",
    "stack_bytes": " bytes of stack",
    "shared_bytes": " bytes of shared memory",
    "occupancy": "% occupancy",
}


def read_limits(values: Mapping[str, object]) -> dict[str, int]:
    """Raises ValueError, with what they must be."""
    limits = {}
    for name, value in values.items():
        if name not in Figures._fields:
            raise ValueError(f"`{name}` is none of {', '.join(Figures._fields)}")
        if type(value) is not int or value < 0 or (name == "occupancy" and value > 100):
            raise ValueError(f"`{name}` must be a whole number{' up to 100' if name == 'occupancy' else ''}")
        limits[name] = value
    return limits


class Budget(NamedTuple):
    """One of the settings. Occupancy is the least allowed, and every other limit the most."""

    limits: tuple[tuple[str, int], ...]
    kernel: str = "*"
    path: str = "*"


def read_budgets(value: object) -> tuple[Budget, ...]:
    """Raises ValueError, with what they must be."""
    wanted = 'a list of tables such as { kernel = "gemm*", path = "src/", registers = 64 }'
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise ValueError(wanted)
    budgets = []
    for table in map(dict, value):
        kernel, path = table.pop("kernel", "*"), table.pop("path", "*")
        if not table or not isinstance(kernel, str) or not isinstance(path, str):
            raise ValueError(wanted)
        try:
            budgets.append(Budget(tuple(read_limits(table).items()), kernel, path))
        except ValueError as error:
            raise ValueError(f"{wanted}; {error}") from None
    return tuple(budgets)


class Tolerance(NamedTuple):
    """A figure may grow by whichever of the two is more."""

    amount: int = 0
    percent: float = 0

    def of(self, before: int) -> int:
        return max(self.amount, int(before * self.percent / 100))


TOLERANCES = {"registers": Tolerance(4), "instructions": Tolerance(16, 10), "spill_bytes": Tolerance(0, 10)}


def read_tolerances(value: object) -> tuple[tuple[str, Tolerance], ...]:
    """Raises ValueError, with what they must be."""
    wanted = f'a table that gives any of {", ".join(TOLERANCES)} a whole number, or a share such as "10%"'

    def read(given: object) -> Tolerance:
        if type(given) is int and given >= 0:
            return Tolerance(given)
        if isinstance(given, str) and (share := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?%", given)):
            return Tolerance(percent=float(share[1]))
        raise ValueError(wanted)

    if not isinstance(value, dict) or not value.keys() <= TOLERANCES.keys():
        raise ValueError(wanted)
    return tuple((name, read(given)) for name, given in value.items())
