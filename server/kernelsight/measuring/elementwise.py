"""What CuPy does between the call of an ElementwiseKernel and its launch: outputs, broadcasting and joined axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import prod

from kernelsight.measuring.inputs import Array, Inputs, Number, UnmeasurableError
from kernelsight.measuring.parameters import Parameter
from kernelsight.model.kernel import Kernel

BLOCK = 128
Shape = tuple[int, ...]


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    axes = [set(each) - {1} for each in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(each) > 1 for each in axes):
        raise UnmeasurableError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(max(each, default=1) for each in reversed(axes))


def _check_compiled_for(kernel: Kernel, arrays: Sequence[Array], shape: Shape, inputs: Inputs) -> None:
    """CuPy compiles other code for an axis that is stretched and for 2 GiB, which a signature does not show."""
    shapes = [each.shape if isinstance(each, Array) else () for each in inputs.arguments]
    launched = any([argument.shape for argument in each.arguments or ()] == shapes for each in kernel.launches)
    stretched = any(each.shape != shape[len(shape) - len(each.shape) :] for each in arrays)
    if not launched and (stretched or prod(shape) >= 2**27):
        raise UnmeasurableError("CuPy may compile other code for these shapes, so record a launch with them")


def completed(inputs: Inputs, parameters: Sequence[Parameter], kernel: Kernel) -> Inputs:
    """With the outputs that CuPy would allocate, the shape of the loop as a last argument, and the grid."""
    if not parameters or parameters[-1].form != "indexer":
        return inputs
    given = zip(inputs.arguments, parameters, strict=False)
    arrays = [value for value, parameter in given if parameter.broadcast and isinstance(value, Array)]
    shape = (inputs.size,) if inputs.size else _broadcast([each.shape for each in arrays])
    if not prod(shape) or not (arrays or inputs.size):
        raise UnmeasurableError("the number of elements is not known")
    _check_compiled_for(kernel, arrays, shape, inputs)
    left_out = [each for each in parameters[len(inputs.arguments) : -1] if each.broadcast]
    outputs = (Array(shape, "full", (0,), layout="C", allocated=True) for _ in left_out)
    threads = min(prod(inputs.block or (BLOCK,)), prod(shape))
    return replace(
        inputs,
        arguments=(*inputs.arguments, *outputs, tuple(map(Number, shape))),
        grid=(-(-prod(shape) // threads),),
        block=(threads,),
    )


def stretched(own: Shape, strides: Shape, shape: Shape) -> Shape:
    """An array's strides in the shape that it is broadcast to."""
    return (0,) * (len(shape) - len(own)) + tuple(0 if n == 1 else s for n, s in zip(own, strides, strict=True))


def joined(shape: Shape, strides: Sequence[Shape], ndim: int) -> tuple[Shape, list[Shape]]:
    """Joins neighbouring axes that every array steps through evenly, if the kernel was compiled for fewer."""
    if ndim == len(shape):
        return shape, list(strides)
    extents: dict[int, int] = {}
    for axis in (axis for axis, length in enumerate(shape) if length > 1):
        last = max(extents, default=None)
        even = last is not None and all(each[axis] * shape[axis] == each[last] for each in strides)
        extents[axis] = shape[axis] * (extents.popitem()[1] if even else 1)
    extents = extents or {0: 1}
    return tuple(extents.values()), [tuple(each[axis] for axis in extents) for each in strides]
