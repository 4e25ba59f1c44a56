"""The argument types of a `cupyx.jit` kernel: those of a launch, or those that their use suggests."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelsight.frontends.cupy.signatures import Call, Signature
from kernelsight.frontends.signatures.guessing import guessed_kinds
from kernelsight.frontends.signatures.kinds import Kind
from kernelsight.launches.python.dtypes import DTYPES
from kernelsight.launches.python.values import Value
from kernelsight.model.kernel import Argument, SignatureSource
from kernelsight.syntax.python.module import parameters

_NARROWED = {"int64": "int32", "float64": "float32", "complex128": "complex64"}


def _as_passed(argument: Argument, mode: str) -> Argument:
    """In the default mode, a Python number is passed in 32 bits if it fits."""
    wide = argument.bounds is not None and not -(1 << 31) <= argument.bounds[0] <= argument.bounds[1] < 1 << 31
    if argument.python and mode == "cuda" and not wide:
        return replace(argument, dtype=_NARROWED.get(str(argument.dtype), argument.dtype))
    return argument


def decided(call: Call, source: SignatureSource, mode: str) -> Signature | None:
    given = call.launch.arguments
    if given is None or any(each.dtype not in DTYPES or each.shape is None for each in given):
        return None
    launches = (call.launch,) if source != "pinned" else ()
    arguments = tuple(_as_passed(each, mode) for each in given)
    return Signature(arguments, source, launches, certain=call.certain, strides=call.strides)


def _guessed(known: Argument, kind: Kind, mode: str) -> Argument:
    """A guessed scalar is a Python number. The transpiler has no tuples and no records."""
    first = kind.items[0] if kind.items else kind
    ndim, dtype = (first.ndim or 0) + bool(kind.items), first.dtype if first.dtype in DTYPES else "float32"
    shape = (None,) * ndim if known.shape is None else known.shape
    python = known.python or (known.dtype not in DTYPES and not shape)
    return _as_passed(replace(known, dtype=dtype, shape=shape, python=python), mode)


def guesses(
    function: ast.FunctionDef,
    calls: Sequence[Call],
    mode: str,
    references: Mapping[tuple[ast.AST, str], Value] | None = None,
) -> list[Signature]:
    """Signatures to try, the likeliest first. They keep what the first launch does say."""
    count = len(parameters(function))
    listed = (each.launch.arguments for each in calls if len(each.launch.arguments or ()) == count)
    given = next(listed, None) or (Argument(),) * count
    launches = tuple(dict.fromkeys(each.launch for each in calls))
    found = (
        Signature(tuple(map(_guessed, given, kinds, [mode] * count)), "assumed", launches, certain=False)
        for kinds in guessed_kinds(function, list(map(Kind.of_argument, given)), references or {})
    )
    return list({each.text: each for each in found}.values())
