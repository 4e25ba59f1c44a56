"""Has CuPy generate the source of an elementwise or reduction kernel, as a launch with some arguments would."""

from __future__ import annotations

from itertools import compress, pairwise
from math import prod
from typing import Any

import cupy
import numpy

from ..messages.cupy import CLOSE, MIDDLE, OPEN, Generated, GenerateRequest, Operand
from . import hooks

_DEFAULT_SIZE = 1 << 20


def _array(dtype: str, shape: Any, strides: list[int] | None = None) -> Any:
    return cupy.ndarray(tuple(shape), dtype, hooks.nowhere(1 << 50), strides and tuple(strides))


def operand(given: Operand) -> Any:
    """An array with no memory behind it, or a scalar's dtype."""
    if "shape" not in given:
        return numpy.dtype(given["dtype"])
    return _array(given["dtype"], given["shape"], given.get("strides"))


def _marked(name: str, text: str) -> str:
    return f"{OPEN}{name}{MIDDLE}{text}{CLOSE}"


def _broadcast(parameters: Any, operands: list[Any]) -> tuple[list[Any], tuple[int, ...] | None]:
    looped = [isinstance(each, cupy.ndarray) and not p.raw for p, each in zip(parameters, operands, strict=False)]
    if not any(looped):
        return operands, None
    pairs = list(zip(operands, looped, strict=True))
    shape = numpy.broadcast_shapes(*(each.shape for each, taken in pairs if taken))
    return [cupy.broadcast_to(each, shape) if taken and each.shape != shape else each for each, taken in pairs], shape


def _merged_ndim(arrays: list[Any], shape: tuple[int, ...], alone: bool) -> int:
    """How many axes remain when CuPy has merged those that every array steps through evenly.

    It does not try with two axes, unless the array is `alone`, the kernel's only argument.
    """
    strided = [each for each in arrays if not each.flags.c_contiguous]
    if len(shape) <= 1 or not strided:
        return min(len(shape), 1)
    if len(shape) == 2 and not alone:
        return 2
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    return 1 + sum(any(each.strides[b] * shape[b] != each.strides[a] for each in strided) for a, b in pairwise(axes))


def elementwise(request: GenerateRequest) -> list[Generated]:
    definition = request["definition"]
    kernel = cupy.ElementwiseKernel(**definition)
    operands, looped = _broadcast(kernel.params, [operand(each) for each in request["operands"]])
    size = request["keywords"].get("size")
    shape = (size or _DEFAULT_SIZE,) if looped is None else looped
    taken = [isinstance(each, cupy.ndarray) and not p.raw for p, each in zip(kernel.params, operands, strict=False)]
    arrays = list(compress(operands, taken))
    ndim = _merged_ndim(arrays, shape, len(operands) == 1) if kernel.reduce_dims else len(shape)
    ndims = [ndim if loops else getattr(each, "ndim", 0) for each, loops in zip(operands, taken, strict=True)]
    names = ("operation", "name", "preamble", "loop_prep", "after_loop")
    texts = [_marked(name, definition.get(name, "")) for name in names]
    return [hooks.elementwise(kernel, operands, [*ndims, ndim], prod(shape), texts)]


def _reduction_source(asked: dict[str, Any]) -> Generated:
    # CuPy loads a tile in another way where the map is exactly `in0`.
    plain = {"map_expr"} if "cub" in asked and asked["map_expr"] == "in0" else set()
    names = {"name", "reduce_type", "identity", "map_expr", "reduce_expr", "post_map_expr", "preamble"} - plain
    generated = hooks.reduction_source(asked | {name: _marked(name, asked[name]) for name in names})
    generated["block"], generated["cub"] = asked["block"], "cub" in asked
    return generated


def reduction(request: GenerateRequest) -> list[Generated]:
    definition, keywords = request["definition"], request["keywords"]
    kernel = cupy.ReductionKernel(**definition | {"options": tuple(definition["options"])})
    inputs, shape = _broadcast(kernel.in_params, [operand(each) for each in request["operands"][: kernel.nin]])
    if shape is None:
        raise ValueError("no input is an array that can be reduced")
    axis, keepdims = keywords.get("axis"), bool(keywords.get("keepdims"))
    axis = tuple(axis) if isinstance(axis, list) else axis
    reduced = numpy.zeros((0,) * len(shape)).sum(axis, keepdims=True).shape
    kept = [1 if gone else extent for extent, gone in zip(shape, reduced, strict=True) if keepdims or not gone]
    outputs = [_array(each["dtype"], kept) for each in request["operands"][kernel.nin :]]
    passes = [hooks.reduction(kernel, inputs, outputs, shape, axis, keepdims, request["cub"])]
    if passes[0]["name"].endswith("_pass1") and "cub" in passes[0]:
        second = {"name": passes[0]["name"][:-1] + "2", "map_expr": "in0"}
        options = tuple(each.replace("FIRST_PASS", "SECOND_PASS") for each in passes[0]["options"])
        passes.append(passes[0] | second | {"options": options})
    return [_reduction_source(each) for each in passes]
