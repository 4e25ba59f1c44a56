"""Every private name of numba-cuda that the agent relies on. `compiler.start` tests them all with one compile."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any
from unittest import mock

from numba.cuda import codegen, compiler, dispatcher, lowering, vectorizers
from numba.cuda.core import interpreter, ir_utils, sigutils, typed_passes, typeinfer
from numba.cuda.cudadrv import driver
from numba.cuda.kernels import reduction
from numba.cuda.np.numpy_support import from_dtype

from .. import linker
from ..inference import Observer
from ..patches import define_without_running, wrap
from ..signatures import parse_signature

_device = SimpleNamespace(compute_capability=(9, 0), suffix="")
_ALIAS = "/./"
"""It spells the user's file otherwise for a wrapper of numba's, whose types are not the user's to see."""


def _ensure_cc(original: Any, library: Any, cc: Any) -> Any:
    """As on a device. From sm_90 on, newer releases target the architecture-specific variant, as a third entry."""
    found = original(library, cc)
    return (*found[:2], _device.suffix) if cc is None and _device.suffix and len(found) == 3 else found


def _with_line_info(original: Any, *args: Any, **options: Any) -> Any:
    """Line info changes no machine code, but each device function needs its own."""
    return original(*args, **options | {"lineinfo": not options.get("debug")})


def _linkable(original: Any, library: Any) -> list[str]:
    """LTO refuses to merge this module flag with that of linked C unless its behaviour is 1 (error)."""
    return [re.sub(r'i32 2(, !"Debug Info Version")', r"i32 1\1", text) for text in original(library)]


def _verbose(original: Any, *codes: Any, options: Any) -> Any:
    line_info = bool(options.link_time_optimization) or options.lineinfo
    return original(*codes, options=linker.verbose(options, lineinfo=line_info))


def _def_location(original: Any, lower: Any) -> Any:
    """With no source to read, numba takes a function's second line for its `def`."""
    return lower.func_ir.loc if _ALIAS in lower.func_ir.loc.filename else original(lower)


def install(observer: Observer) -> None:
    """Make the launch path work with no driver, and let the observer watch type inference."""
    types = sigutils.types  # numba's own in 0.20, and numba-cuda's copy of them later
    dispatcher.get_current_device = compiler.get_current_device = lambda: _device
    codegen.devices = SimpleNamespace(get_context=lambda: SimpleNamespace(device=_device))
    linker.work_without_driver()
    wrap(codegen.CUDACodeLibrary, "_ensure_cc", _ensure_cc)
    dispatcher._Kernel.bind = lambda _kernel: None
    dispatcher.CUDADispatcher.enable_caching = lambda _dispatcher: None
    for module in (sigutils, sys.modules.get("numba.core.sigutils", sigutils)):
        wrap(module, "_parse_signature_string", lambda _eval, text: parse_signature(text, types, from_dtype))
    for module in {ir_utils, sys.modules.get("numba.core.ir_utils", ir_utils)}:
        wrap(module, "_create_function_from_code_obj", define_without_running)
    wrap(dispatcher, "compile_cuda", _with_line_info)
    wrap(driver, "Linker", _verbose)
    read_ir = codegen.CUDACodeLibrary.llvm_strs.fget
    codegen.CUDACodeLibrary.llvm_strs = property(lambda library: _linkable(read_ir, library))
    observer.attach(interpreter, typeinfer, typed_passes.NopythonTypeInference)
    wrap(lowering.Lower, "lower_inst", observer.note_statement)
    wrap(lowering.Lower, "_compute_def_location", _def_location)


def set_target(arch: str) -> None:
    digits = arch.removeprefix("sm_").rstrip("af")
    _device.compute_capability, _device.suffix = divmod(int(digits), 10), arch[3 + len(digits) :]


def undecided(decorate: Callable[[], Any]) -> Any:
    """The kernel's dispatcher, without the compiles that signatures in its decorator would start."""
    with (
        mock.patch.object(dispatcher.CUDADispatcher, "compile"),
        mock.patch.object(dispatcher.CUDADispatcher, "disable_compile"),
    ):
        return decorate()


def argument_types(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


def _as_part_of(function: CodeType, wrapper: str) -> CodeType:
    """numba gives inlined lines the file of their caller, so the caller is put in the function's file, on its `def`."""
    tree = ast.parse(wrapper)
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.arg):
            node.lineno = node.end_lineno = function.co_firstlineno
            node.col_offset = node.end_col_offset = 0
    folder, name = os.path.split(function.co_filename)
    return compile(tree, f"{folder}{_ALIAS}{name}", "exec")


def wrapped(wrapper: str, function: Any, signature: Any, layout: str) -> tuple[Any, tuple[Any, ...]]:
    """The dispatcher that numba builds around a function, and the types that a call with contiguous arrays gives it."""
    if wrapper == "reduce":
        element = argument_types(signature)[0]
        kernel = reduction._gpu_reduce_factory(function, element)
        return kernel, (element[::1], element[::1], element, sigutils.types.boolean)
    if wrapper == "vectorize":
        builder = vectorizers.CUDAVectorize(function)
        write = builder._get_kernel_source
        builder._get_kernel_source = lambda *given: _as_part_of(function.__code__, write(*given))
    else:
        builder = vectorizers.CUDAGUFuncVectorize(function, layout)
    made, compile_kernel = [], builder._compile_kernel
    builder._compile_kernel = lambda stager, sig: made.append((undecided(lambda: compile_kernel(stager, sig)), sig))
    builder.add(signature)
    kernel, given = made[0]
    return kernel, tuple(each.copy(layout="C") for each in given.args) if wrapper == "vectorize" else given


def build(kernel: Any, arguments: tuple[Any, ...]) -> tuple[str, bytes, str, str]:
    """What a launch with these types would load: its symbol, cubin, PTX and the linker's log."""
    compiled = dispatcher._Kernel(kernel.py_func, arguments, **kernel.targetoptions)
    library = compiled.library
    cubin = bytes(library.get_cubin().code)
    return compiled.entry_name, cubin, library.get_asm_str(), library.get_linkerinfo(library._ensure_cc(None))
