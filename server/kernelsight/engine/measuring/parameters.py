"""A compiled kernel's parameters, in the same terms for every front end."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from kernelsight.engine.measuring.inputs import UnmeasurableError
from kernelsight.frontends.api import Subject
from kernelsight.model.machine import Binary
from kernelsight.model.tree import Type, Variable
from kernelsight.syntax.cpp.text import split_arguments

FORMATS = {
    "bool": "?", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q",
    "uint64": "Q", "float16": "e", "float32": "f", "float64": "d", "complex64": "ff", "complex128": "dd",
}  # fmt: skip
"""The dtypes that can be passed, as `struct` packs them."""
_COMPLEX = {"float": "complex64", "double": "complex128"}


@dataclass(frozen=True)
class Parameter:
    name: str
    form: Literal["scalar", "pointer", "numba array", "numba scalar", "numba tuple"]
    dtype: str | None
    """Of an array, that of its elements. None if it is none of `FORMATS`."""
    ndim: int | None = None
    layout: str = "A"

    @property
    def takes_array(self) -> bool:
        return self.form in ("pointer", "numba array")


def _of_numba(name: str, text: str) -> Parameter:
    if re.match(r"\w*Tuple", text):
        return Parameter(name, "numba tuple", None)
    spelt_out = re.match(r"(?:readonly )?[Aa]rray\((\w+), (\d+)d?, '?([CFA])", text)
    word = spelt_out[1] if spelt_out else text.partition("[")[0]
    dtype = "bool" if word == "boolean" else word if word in FORMATS else None
    if spelt_out:
        return Parameter(name, "numba array", dtype, int(spelt_out[2]), spelt_out[3])
    if not text.endswith("]"):
        return Parameter(name, "numba scalar", dtype)
    axes = split_arguments(text[text.rindex("[") + 1 : -1])
    return Parameter(
        name, "numba array", dtype, len(axes), "C" if axes[-1] == "::1" else "F" if axes[0] == "::1" else "A"
    )


def _dtype(kind: Type | None) -> str | None:
    if kind and (found := re.search(r"\bcomplex< ?(float|double) ?>", kind.name)):
        return _COMPLEX[found[1]]
    return str(kind) if str(kind) in FORMATS else None


def _of_cpp(variable: Variable) -> Parameter:
    if variable.type.kind == "array":
        return Parameter(variable.name, "pointer", _dtype(variable.type.element))
    return Parameter(variable.name, "scalar", _dtype(variable.type))


def parameters_of(subject: Subject) -> list[Parameter]:
    """Raises UnmeasurableError."""
    kernel, program = subject.kernel, subject.program
    if program is None:
        raise UnmeasurableError("its parameters cannot be read")
    if not kernel.compiler.startswith("numba"):
        return list(map(_of_cpp, program.parameters))
    types = split_arguments(kernel.signature.strip()[1:-1])
    if "mlir" in kernel.compiler or len(types) != len(program.parameters):
        raise UnmeasurableError(f"it is not known how {kernel.compiler} passes its arguments")
    return [_of_numba(each.name, text) for each, text in zip(program.parameters, types, strict=True)]


def sizes_of(binary: Binary) -> list[int] | None:
    """The bytes of each parameter, as its PTX declares them."""
    entry = re.search(rf"\.entry\s+{re.escape(binary.symbol)}\s*\(([^)]*)\)", binary.ptx)
    declared = re.findall(r"\.param[^,]*?\.[busf](\d+)\b[^,\[]*(?:\[(\d+)\])?", entry[1]) if entry else None
    return None if declared is None else [int(bits) // 8 * int(count or 1) for bits, count in declared]
