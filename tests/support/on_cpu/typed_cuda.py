"""Stands in for `numba.cuda`: kernels are compiled by numba's CPU target, and called once for each thread.

The simulator computes with Python's and NumPy's numbers. Here `uint32 - int64` is an int64, as it is on a GPU.
"""

import itertools

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic, models, overload, overload_attribute, register_model, typeof_impl

_POSITION = np.zeros((4, 3), np.int32)
"""threadIdx, blockIdx, blockDim and gridDim."""
_ADDRESS = _POSITION.ctypes.data


@intrinsic
def _read(typing, at):
    def generate(context, builder, signature, arguments):
        start = context.get_constant(types.intp, _ADDRESS).inttoptr(context.get_value_type(types.int32).as_pointer())
        return builder.load(builder.gep(start, arguments))

    return types.int32(types.intp), generate


class _Dim3:
    def __init__(self, row):
        self.row = row


class _Dim3Type(types.Dummy):
    def __init__(self, row):
        super().__init__(f"Dim3({row})")
        self.row = row


def _axis(column):
    def attribute(dim):
        at = dim.row * 3 + column
        return lambda dim: _read(at)

    return attribute


register_model(_Dim3Type)(models.OpaqueModel)
typeof_impl.register(_Dim3)(lambda value, _: _Dim3Type(value.row))
for _column, _name in enumerate("xyz"):
    overload_attribute(_Dim3Type, _name)(_axis(_column))
threadIdx, blockIdx, blockDim, gridDim = map(_Dim3, range(4))


def _for_axes(along):
    """A function that gives `along(0)` for one dimension, and a tuple for two or three."""

    def function(dimensions):
        raise TypeError("it can only be called in a kernel")

    @overload(function, prefer_literal=True)
    def _(dimensions):
        return {
            1: lambda dimensions: along(0),
            2: lambda dimensions: (along(0), along(1)),
            3: lambda dimensions: (along(0), along(1), along(2)),
        }.get(getattr(dimensions, "literal_value", None))

    return function


grid = _for_axes(numba.njit(lambda axis: _read(3 + axis) * _read(6 + axis) + _read(axis)))
gridsize = _for_axes(numba.njit(lambda axis: _read(6 + axis) * _read(9 + axis)))


def _launcher(kernel, configuration):
    def launch(*arguments):
        _POSITION[3], _POSITION[2] = ((*np.atleast_1d(each), 1, 1)[:3] for each in configuration[:2])
        arguments = [np.asarray(each) if isinstance(each, np.ndarray) else each for each in arguments]
        for at in itertools.product(*map(range, (*_POSITION[3], *_POSITION[2]))):
            _POSITION[1], _POSITION[0] = at[:3], at[3:]
            kernel(*arguments)

    return launch


def jit(function=None, **options):
    if not callable(function) or isinstance(function, numba.core.typing.Signature):
        signatures = [] if function is None or options.get("device") else [function]
        return numba.njit(*signatures, error_model="numpy", boundscheck=True)
    return numba.njit(function, error_model="numpy", boundscheck=True)


numba.core.registry.CPUDispatcher.__getitem__ = _launcher


class _DeviceArray(np.ndarray):
    def copy_to_host(self):
        return np.array(self)


def to_device(array):
    return np.array(array).view(_DeviceArray)


def device_array(shape, dtype=np.float64):
    return to_device(np.zeros(shape, dtype))


def device_array_like(array):
    return device_array(array.shape, array.dtype)


def synchronize():
    pass
