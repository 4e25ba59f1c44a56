"""Every private name of numba-cuda-mlir that the agent relies on. `compiler.start` tests them with one compile."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

from numba_cuda_mlir import descriptor, mlir_compiler, mlir_lowering, types
from numba_cuda_mlir.lowering_utilities import context
from numba_cuda_mlir.numba_cuda.core import interpreter, ir_utils, sigutils, typeinfer
from numba_cuda_mlir.numba_cuda.cudadrv import devices, driver
from numba_cuda_mlir.numba_cuda.np.numpy_support import from_dtype

from .. import linker
from ..inference import Observer
from ..patches import define_without_running, wrap
from ..signatures import parse_signature

_device = SimpleNamespace(compute_capability=(9, 0))
_logs: list[str] = []


def _with_line_info(original: Any, *args: Any, targetoptions: dict[str, Any], **others: Any) -> Any:
    return original(*args, targetoptions=targetoptions | {"lineinfo": not targetoptions.get("debug")}, **others)


def _verbose(original: Any, *args: Any, **kwargs: Any) -> Any:
    return linker.verbose(original(*args, **kwargs))


def _keep_log(original: Any, link: Any) -> Any:
    code = original(link)
    _logs.append(link.info_log)
    return code


def install(observer: Observer) -> None:
    """Make the launch path work with no driver, and let the observer watch type inference."""
    context.get_context().enable_multithreading(False)  # a fork would wait for threads that it does not have
    devices.get_context = lambda *_: SimpleNamespace(device=_device)
    descriptor.MLIRDispatcher._apply_shared_memory_carveout = lambda *_: None
    sigutils._parse_signature_string = lambda text: parse_signature(text, types, from_dtype)
    wrap(ir_utils, "_create_function_from_code_obj", define_without_running)
    wrap(mlir_compiler, "compile_mlir", _with_line_info)
    wrap(driver._Linker, "_get_linker_options", _verbose)
    wrap(driver._Linker, "complete", _keep_log)
    observer.attach(interpreter, typeinfer, mlir_compiler.MLIRTypeInference)
    wrap(mlir_lowering.MLIRLower, "lower_inst", observer.note_statement)


def set_target(arch: str) -> None:
    _device.compute_capability = divmod(int(arch.removeprefix("sm_").rstrip("af")), 10)


def undecided(decorate: Callable[[], Any]) -> Any:
    """The kernel's dispatcher, without the compiles that its signatures or annotations would start."""
    with mock.patch.multiple(descriptor.MLIRDispatcher, compile=mock.DEFAULT, disable_compile=mock.DEFAULT):
        return decorate()


def argument_types(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


def build(kernel: Any, arguments: tuple[Any, ...]) -> tuple[str, bytes, str, str]:
    """What a launch with these types would load: its symbol, cubin, PTX and the linker's log."""
    metadata = kernel.compile(types.void(*arguments)).metadata
    return metadata["func_name"], bytes(metadata["cubin"]), metadata["ptx"], _logs[-1]
