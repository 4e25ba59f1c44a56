"""A compiled kernel's parameters, in the same terms for every front end."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from kernelsight.frontends.api import Subject
from kernelsight.measuring.inputs import UnmeasurableError
from kernelsight.model.machine import Binary
from kernelsight.model.tree import Type, Variable
from kernelsight.syntax.cpp.text import split_arguments

FORMATS = {
    "bool": "?", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q",
    "uint64": "Q", "float16": "e", "float32": "f", "float64": "d", "complex64": "ff", "complex128": "dd",
}  # fmt: skip
"""The dtypes that can be passed, as `struct` packs them."""
_COMPLEX = {"float": "complex64", "double": "complex128"}
_SIGNATURE = re.compile(r"(?:bool|u?int\d+|float\d+|complex\d+)(?:\[.*\])?|\w+=.*")

Form = Literal["scalar", "pointer", "numba scalar", "numba array", "numba tuple", "cupy array", "indexer"]


@dataclass(frozen=True)
class Parameter:
    name: str
    form: Form
    dtype: str | None
    """Of an array, that of its elements. None if it is none of `FORMATS`."""
    ndim: int | None = None
    layout: str = "A"
    broadcast: bool = False
    """It is an array of an ElementwiseKernel, and not `raw`."""

    @property
    def takes_array(self) -> bool:
        return self.form in ("pointer", "numba array", "cupy array")


def _of_signature(name: str, text: str, scalar: Form, array: Form) -> Parameter:
    if re.match(r"\w*Tuple", text):
        return Parameter(name, "numba tuple", None)
    spelt_out = re.match(r"(?:readonly )?[Aa]rray\((\w+), (\d+)d?, '?([CFA])", text)
    word = spelt_out[1] if spelt_out else text.partition("[")[0]
    dtype = "bool" if word == "boolean" else word if word in FORMATS else None
    if spelt_out:
        return Parameter(name, array, dtype, int(spelt_out[2]), spelt_out[3])
    if not text.endswith("]"):
        return Parameter(name, scalar, dtype)
    axes = split_arguments(text[text.rindex("[") + 1 : -1])
    return Parameter(name, array, dtype, len(axes), "C" if axes[-1] == "::1" else "F" if axes[0] == "::1" else "A")


def _dtype(kind: Type | None) -> str | None:
    if kind and (found := re.search(r"\bcomplex< ?(float|double) ?>", kind.name)):
        return _COMPLEX[found[1]]
    return str(kind) if str(kind) in FORMATS else None


def _of_cpp(at: int, variable: Variable) -> Parameter:
    name = variable.name or f"argument {at + 1}"
    if variable.type.kind == "array":
        return Parameter(name, "pointer", _dtype(variable.type.element))
    return Parameter(name, "scalar", _dtype(variable.type))


def _of_elementwise(names: Sequence[str], types: Sequence[str]) -> list[Parameter]:
    """CuPy calls a broadcast array `_raw_x`, and its element `x`."""
    found = [
        replace(_of_signature(name.removeprefix("_raw_"), text, "scalar", "cupy array"), broadcast="_raw_" in name)
        for name, text in zip(names, types, strict=False)
    ]
    return [*found, Parameter(names[-1], "indexer", None)]


def parameters_of(subject: Subject) -> list[Parameter]:
    """Raises UnmeasurableError."""
    kernel, program = subject.kernel, subject.program
    types = split_arguments(kernel.signature.strip().rpartition(")")[0][1:])
    names = [each.name for each in program.parameters] if program else []
    if len(names) != len(types) and names[-1:] != ["_ind"]:
        names = [f"argument {at + 1}" for at in range(len(types))]
    if kernel.passing == "unknown":
        raise UnmeasurableError(f"it is not known how {kernel.compiler} passes arguments")
    if kernel.passing == "numba":
        return [_of_signature(*each, "numba scalar", "numba array") for each in zip(names, types, strict=True)]
    if kernel.passing == "generated" and all(map(_SIGNATURE.fullmatch, types)):
        if names[-1] == "_ind":
            return _of_elementwise(names, types)
        if subject.dialect and subject.dialect.language == "cpp":
            raise UnmeasurableError("CuPy plans the launches of a ReductionKernel itself, and they cannot be timed yet")
        return [_of_signature(*each, "scalar", "cupy array") for each in zip(names, types, strict=True)]
    if program is None:
        raise UnmeasurableError("its parameters cannot be read")
    return [_of_cpp(*each) for each in enumerate(program.parameters)]


def sizes_of(binary: Binary) -> list[int] | None:
    """The bytes of each parameter, as its PTX declares them."""
    entry = re.search(rf"\.entry\s+{re.escape(binary.symbol)}\s*\(([^)]*)\)", binary.ptx)
    declared = re.findall(r"\.param[^,]*?\.[busf](\d+)\b[^,\[]*(?:\[(\d+)\])?", entry[1]) if entry else None
    return None if declared is None else [int(bits) // 8 * int(count or 1) for bits, count in declared]
