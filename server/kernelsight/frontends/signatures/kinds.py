"""The type of one argument, as far as it is known, and its spelling in a signature."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from kernelsight.launches.python.operators import items
from kernelsight.launches.python.values import Value, describe
from kernelsight.model.kernel import Argument


@dataclass(frozen=True)
class Kind:
    """None is unknown throughout."""

    dtype: str | None = None
    ndim: int | None = None
    layout: str | None = None
    items: tuple[Kind, ...] | None = None
    """Of a tuple."""
    zero_dimensional: bool | None = None
    """True for an array with no axis."""

    @classmethod
    def of_argument(cls, argument: Argument) -> Kind:
        ndim, boxed = None if argument.shape is None else len(argument.shape), not argument.is_scalar
        return cls(argument.dtype, ndim, argument.layout, zero_dimensional=(ndim == 0 and boxed) or None)

    @classmethod
    def of(cls, value: Value) -> Kind:
        """As a launch would pass a value."""
        if isinstance(value, tuple) and items(value):
            return cls(items=tuple(map(cls.of, value)))
        return cls.of_argument(describe(value) or Argument())

    def spell(self) -> str | None:
        if self.items is not None:
            parts = [each.spell() for each in self.items]
            if None in parts:
                return None
            return f"UniTuple({parts[0]}, {len(parts)})" if len(set(parts)) == 1 else f"Tuple({listed(parts)})"
        if self.dtype is None or self.ndim is None or (self.ndim and self.layout is None):
            return None
        dtype = "boolean" if self.dtype == "bool" else self.dtype
        return f"Array({dtype}, 0, 'C')" if self.zero_dimensional else spell_array(dtype, self.ndim, self.layout or "A")


def spell_array(dtype: str, ndim: int, layout: str) -> str:
    """As in `float32[:, ::1]`. With no axis, the dtype alone."""
    axes = [":"] * ndim
    if axes and layout != "A":
        axes[-1 if layout == "C" else 0] = "::1"
    return f"{dtype}[{', '.join(axes)}]" if axes else dtype


def listed(parts: Iterable[str | None]) -> str:
    return f"({', '.join(map(str, parts))})"


def spell_signature(kinds: Iterable[Kind]) -> str | None:
    parts = [each.spell() for each in kinds]
    return None if None in parts else listed(parts)
