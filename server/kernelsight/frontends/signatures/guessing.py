"""Guesses the argument types that nothing states, from how the kernel uses its parameters."""

from __future__ import annotations

import ast
import keyword
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from kernelsight.frontends.signatures.kinds import Kind, spell_signature
from kernelsight.frontends.signatures.usage import Use, uses
from kernelsight.launches.python.dtypes import RANDOM_STATE
from kernelsight.launches.python.values import Value


class Guess(NamedTuple):
    """The dtypes for what use leaves open."""

    element: str
    index_element: str
    scalar: str
    complex_element: str = "complex64"


_GUESSES = (
    Guess("float32", "int32", "float64"),
    Guess("float64", "int64", "float64", "complex128"),
    Guess("float32", "int32", "int64"),
    Guess("int32", "int32", "int64"),
    Guess("uint32", "uint32", "int64"),
    Guess("complex64", "int32", "float64"),
)
_FIELD_EXTENT = 8
_ANNOTATED = {"int": "int64", "float": "float64", "bool": "bool", "complex": "complex128"}


def _field(use: Use, guess: Guess) -> str:
    dtype = guess.index_element if use.integer else guess.element
    return f"({dtype}, {(max(use.length, _FIELD_EXTENT),) * use.ndim})" if use.ndim else dtype


def _dtype(use: Use, guess: Guess, scalar: bool) -> str:
    if use.random:
        return RANDOM_STATE
    if fields := [name for name in use.fields if name.isidentifier() and not keyword.iskeyword(name)]:
        return f"record({', '.join(f'{name}={_field(use.fields[name], guess)}' for name in fields)})"
    if use.integer or (scalar and use.bound):
        return "int64" if scalar else guess.index_element
    if use.complex:
        return "complex128" if scalar else guess.complex_element
    if use.tested and not use.number:
        return "bool"
    return guess.scalar if scalar else guess.element


def _item_use(use: Use, position: int) -> Use:
    """Of a tuple's item. One that the kernel does nothing with is taken to be like the others."""
    own = use.items.get(position)
    if own and (own != Use() or any(each.ndim for each in use.items.values())):
        return own
    return replace(use, ndim=max(0, use.ndim - 1), whole=False, items={})


def _complete(known: Kind, use: Use, guess: Guess) -> Kind:
    """Whatever a launch did tell is kept."""
    if known.items is not None or (known.ndim is None and use.is_tuple):
        items = enumerate(known.items or (Kind(),) * use.length)
        return Kind(items=tuple(_complete(each, _item_use(use, at), guess) for at, each in items))
    ndim = use.ndim if known.ndim is None else known.ndim
    if known.dtype is None and 0 < ndim < use.ndim and not use.fields:  # its elements are subscripted, as records are
        use = replace(use, fields={f"f{at}": Use() for at in range(_FIELD_EXTENT)})
    return replace(known, dtype=known.dtype or _dtype(use, guess, ndim == 0), ndim=ndim, layout=known.layout or "C")


def _together(own: Use, other: Use) -> Use:
    """What two kernels ask of one value."""
    if own.is_tuple or other.is_tuple:
        return own
    qualities = {name: getattr(own, name) or getattr(other, name) for name in ("integer", "bound", "complex", "random")}
    fields = dict(sorted((other.fields | own.fields).items())) if other.fields else own.fields
    return replace(own, ndim=max(own.ndim, other.ndim), fields=fields, **qualities)


def guessed_kinds(
    kernel: ast.FunctionDef,
    known: Sequence[Kind],
    references: Mapping[tuple[ast.AST, str], Value],
    elsewhere: Sequence[Sequence[Use]] = (),
) -> list[list[Kind]]:
    """The types of all parameters, in each way to try: the likeliest first.

    `elsewhere` has, for each parameter, what other kernels do with the same array.
    """
    used = uses(kernel, references)
    for at, others in enumerate(elsewhere):
        used[at] = reduce(_together, others, used[at])
    written = (each.annotation for each in (*kernel.args.posonlyargs, *kernel.args.args))
    annotated = (_ANNOTATED.get(getattr(each, "id", "")) for each in written)
    given = [
        Kind(dtype, 0) if dtype and kind == Kind() and not use.ndim else kind
        for kind, use, dtype in zip(known, used, annotated, strict=True)
    ]
    doubles = any(kind.dtype == "float64" and kind.ndim != 0 for kind in given)
    ordered = sorted(_GUESSES, key=lambda guess: doubles and guess.element != "float64")
    return [list(map(_complete, given, used, [guess] * len(used))) for guess in ordered]


def guesses(
    kernel: ast.FunctionDef,
    known: Sequence[Kind],
    references: Mapping[tuple[ast.AST, str], Value],
    elsewhere: Sequence[Sequence[Use]] = (),
) -> list[str]:
    """The same as signatures, each once."""
    spelled = map(spell_signature, guessed_kinds(kernel, known, references, elsewhere))
    return list(dict.fromkeys(filter(None, spelled)))
