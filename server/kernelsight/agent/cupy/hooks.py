"""Every private name of CuPy that the agent relies on. `compiler.start` tests those that every compile needs."""

from __future__ import annotations

import contextlib
import ctypes
import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from unittest import mock

import cupy
from cupy._core import _cub_reduction, _kernel, _reduction, _scalar, core
from cupy.cuda import compiler
from cupy_backends.cuda.api import driver
from cupy_backends.cuda.libs import nvrtc

from ..messages.cupy import Generated

_NDARRAY, _INDEXER, _SCALAR = 1, 2, 3


class Built(NamedTuple):
    log: str
    cubin: bytes = b""
    ptx: str = ""


class _CaughtError(Exception):
    """Ends a call of CuPy's just before it would need a device, with the arguments that it had got to."""


def _catch(source: str, options: tuple[str, ...], *_others: Any, **keywords: Any) -> NoReturn:
    """CuPy 13, and CuPy from 14.3 on, add folders of headers only after this call."""
    if hasattr(compiler, "_get_extra_include_dir_opts"):
        options += compiler._get_extra_include_dir_opts()
    if keywords.get("use_toolkit_headers"):
        options = core.add_runtime_include_dirs(options)
    if keywords.get("use_bundled_headers"):
        options = core.add_cupy_include_dirs(options)
    raise _CaughtError(source, options)


def find_nvrtc() -> None:
    """CuPy 13 looks in no wheel. It gets a wheel's NVRTC if the program has loaded that, as importing torch does."""
    if not cupy.__version__.startswith("13."):
        return
    name = f"libnvrtc.so.{driver.get_build_version() // 1000}"
    in_wheels = (str(each) for folder in sys.path for each in Path(folder).glob(f"nvidia/*/lib/{name}"))
    for library in (name, *in_wheels):
        with contextlib.suppress(OSError):
            ctypes.CDLL(library)
            return


def nvrtc_version() -> str:
    return ".".join(map(str, nvrtc.getVersion()))


def _to_compile(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Generated:
    """The source and options that a function of CuPy's hands to the compiler."""
    with mock.patch.object(compiler, "_compile_module_with_cache", _catch):
        try:
            getattr(function, "__wrapped__", function)(*arguments, **keywords)  # its cache is for each device
        except _CaughtError as caught:
            return Generated(source=caught.args[0], options=list(caught.args[1]))
    raise RuntimeError("CuPy compiled nothing")


def prepare(source: str, options: Sequence[str], headers: bool = False, **keywords: bool) -> Generated:
    return _to_compile(core.compile_with_cache, source, tuple(options), prepend_cupy_headers=headers, **keywords)


def _jitified(source: str, options: tuple[str, ...]) -> Any:
    """The options and the standard headers that Jitify supplies. NVRTC finds the other headers itself.

    Jitify's own search compiles once for each header, which takes minutes without a warm-up that needs a device.
    """
    compiler._jitify_header_source_map_populated = True
    standard = "\n".join(re.findall(r"#\s*include\s*<(?!cuda)\w+(?:\.h)?>", source))
    plain = tuple(each for each in options if not each.startswith("-I"))
    used, headers, names = compiler._jitify_prep(standard, (*plain, "-DCUPY_USE_JITIFY"), "kernel.cu")
    return (*used, *(each for each in options if each.startswith("-I"))), headers, names


@cache
def _annotation() -> tuple[str, ...]:
    """ptxas marks spills from CUDA 12.5 on, and refuses the request before."""
    option = "--ptxas-options=-annotate"
    try:
        compiler._NVRTCProgram("__global__ void test() {}", method="cubin").compile(("-arch=sm_80", option))
    except compiler.CompileException:
        return ()
    return (option,)


def build(source: str, given: Sequence[str], arch: str, name_expressions: list[str], jitify: bool) -> Built:
    options, headers, names = (*given, "-ftz=true", f"-arch={arch}"), (), ()
    if jitify:
        options, headers, names = _jitified(source, options)
    else:
        options += ("--device-as-default-execution-space",)
    options = (*options, "-lineinfo", "--ptxas-options=-v", *_annotation())
    program = compiler._NVRTCProgram(source, "kernel.cu", headers, names, name_expressions, "cubin")
    log = io.StringIO()
    try:
        cubin, _ = program.compile(options, log)
    except compiler.CompileException as error:
        return Built(error.get_message())
    # CuPy drops the last byte of every result, as if it ended a string.
    return Built(log.getvalue(), cubin + b"\0", nvrtc.getPTX(program.ptr).decode(errors="replace"))


def nowhere(size: int) -> Any:
    """Device memory that does not exist, for arrays of which only the shape and strides are read."""
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(1 << 20, size, None, 0), 0)


def elementwise(kernel: Any, operands: Sequence[Any], ndims: Sequence[int], size: int, texts: list[str]) -> Generated:
    """An operand is an array or a scalar's dtype. `ndims` has one for each, and a last one for the indexer."""
    kinds = {
        each.ctype: getattr(operand, "dtype", operand)
        for each, operand in zip(kernel.params, operands, strict=False)
        if each.dtype is None
    }
    infos = [
        _kernel._ArgInfo(_NDARRAY, cupy.ndarray, each.dtype, ndim, each._c_contiguous, each._index_32_bits)
        if isinstance(each, cupy.ndarray)
        else _kernel._ArgInfo(_SCALAR, _scalar.CScalar, each, 0, True, True)
        for each, ndim in zip(operands, ndims, strict=False)
    ]
    infos.append(_kernel._ArgInfo(_INDEXER, type(None), None, ndims[-1], True, size <= 1 << 31))
    types = _kernel._TypeMap(tuple(sorted(kinds.items())))
    options = tuple(kernel.kwargs.get("options", ()))
    return _to_compile(_kernel._get_elementwise_kernel, tuple(infos), types, kernel.params, *texts, options)


_GENERIC = "nin nout params infos types name block reduce_type identity map_expr reduce_expr post_map_expr preamble"
_CUB = "map_expr reduce_expr post_map_expr reduce_type params infos types name block identity preamble options cub"


def _arguments(inputs: list[Any], outputs: list[Any]) -> tuple[Any, ...]:
    """From 14.3 on they travel in one object, which Python can fill only as unpickling does."""
    if not hasattr(_kernel, "KernelArguments"):
        return inputs, outputs
    both, has_where, is_ufunc = _kernel.KernelArguments(), False, False
    both.__setstate__(([*inputs, *outputs], has_where, is_ufunc, len(inputs), len(outputs)))
    return (both,)


def reduction(
    kernel: Any, inputs: list[Any], outputs: list[Any], shape: Any, axis: Any, keepdims: bool, cub: bool
) -> dict[str, Any]:
    """The arguments with which a launch asks for its first function. CuPy itself decides whether CUB runs it."""
    given = [each if isinstance(each, cupy.ndarray) else _scalar.CScalar(each.type(0)) for each in inputs]
    asked: list[dict[str, Any]] = []

    def note(names: str, *arguments: Any) -> NoReturn:
        asked.append(dict(zip(names.split(), arguments, strict=True)))
        raise _CaughtError

    with (
        mock.patch.object(_reduction, "_ReductionKernel_get_cached_function", partial(note, _GENERIC + " options")),
        mock.patch.object(_cub_reduction, "_SimpleCubReductionKernel_get_cached_function", partial(note, _CUB)),
        cupy.cuda.using_allocator(nowhere),
        contextlib.suppress(_CaughtError),  # CuPy 13 swallows it itself
    ):
        kernel._call(*_arguments(given, outputs), shape, axis, None, keepdims, kernel.reduce_dims, 0, None, cub)
    if not asked:
        raise ValueError("the arrays are empty, so no kernel runs")
    return asked[0]


def reduction_source(asked: dict[str, Any]) -> Generated:
    if "cub" in asked:
        return _to_compile(_cub_reduction._SimpleCubReductionKernel_get_cached_function, *asked.values())
    return _to_compile(_reduction._ReductionKernel_get_cached_function, *asked.values())


class Jit:
    """The transpiler of `cupyx.jit`, which takes long to import."""

    def __init__(self) -> None:
        from cupyx.jit import _builtin_funcs, _compile, _cuda_types, _interface, _internal_types

        self._compile, self._kernel = _compile, _interface._JitRawKernel
        self.types, self.data, self.constant = _cuda_types, _internal_types.Data, _internal_types.Constant
        self._builtins = list(_builtin_funcs.builtin_functions_dict)
        self._own = (_internal_types.BuiltinFunc, _cuda_types.TypeBase, self._kernel, cupy.ufunc)

    def kernel(self, function: Any, mode: str, device: bool) -> Any:
        return self._kernel(function, mode, device)

    def translates(self, callee: Any) -> bool:
        """Whether a call becomes device code, and so is not made."""
        return isinstance(callee, self._own) or any(callee is each for each in self._builtins)

    @contextlib.contextmanager
    def watched(self, watcher: Any) -> Iterator[None]:
        """Each of the watcher's methods is given the transpiler's function first."""
        names = {"_parse_function_object": watcher.parse, "_transpile_function_internal": watcher.function}
        names |= {"_transpile_stmt": watcher.statement, "_transpile_expr": watcher.expression}
        with contextlib.ExitStack() as stack:
            for name, method in names.items():
                stack.enter_context(
                    mock.patch.object(self._compile, name, partial(method, getattr(self._compile, name)))
                )
            yield

    def transpile(self, function: Any, mode: str, operands: Sequence[Any]) -> Generated:
        types = [
            self.types.CArray.from_ndarray(each) if isinstance(each, cupy.ndarray) else self.types.Scalar(each)
            for each in operands
        ]
        result = self._compile.transpile(function, ['extern "C"', "__global__"], mode, types, self.types.void)
        options = [*result.options, *(["-DCUPY_JIT_NVCC"] if result.backend == "nvcc" else [])]
        made = prepare(result.code, options, headers=True)
        return Generated(source=made["source"], options=made["options"], backend=result.backend, jitify=result.jitify)

    def spell(self, kind: Any) -> str:
        if isinstance(kind, self.types.Scalar):
            return str(kind.dtype)
        if isinstance(kind, self.types.Tuple):
            return f"({', '.join(map(self.spell, kind.types))})"
        if isinstance(kind, self.types.ArrayBase):
            axes = [":"] * (kind._ndim - 1) + ["::1" if getattr(kind, "_c_contiguous", True) else ":"]
            return f"{self.spell(kind.child_type)}[{', '.join(axes) if kind._ndim else '()'}]"
        return str(kind)
