"""Every private name of CuPy that the agent relies on. `compiler.start` tests them all with one compile."""

from __future__ import annotations

import io
from typing import NamedTuple
from unittest import mock

from cupy._core import core
from cupy.cuda import compiler
from cupy_backends.cuda.libs import nvrtc


class Built(NamedTuple):
    log: str
    cubin: bytes = b""
    ptx: str = ""


def nvrtc_version() -> str:
    return ".".join(map(str, nvrtc.getVersion()))


def prepare(source: str, options: list[str], translate_cucomplex: bool) -> tuple[str, tuple[str, ...]]:
    """The source and options as CuPy hands them on, caught just before it would need a device."""
    with mock.patch.object(compiler, "_compile_module_with_cache", return_value=None) as caught:
        core.compile_with_cache(
            source, tuple(options), prepend_cupy_headers=False, translate_cucomplex=translate_cucomplex
        )
    final_source, final_options = caught.call_args.args[:2]
    return final_source, (*final_options, "-ftz=true")


def build(source: str, options: tuple[str, ...], arch: str, name_expressions: list[str]) -> Built:
    options += (f"-arch={arch}", "--device-as-default-execution-space")
    options += ("-lineinfo", "--ptxas-options=-v", "--ptxas-options=-annotate")
    program = compiler._NVRTCProgram(source, "kernel.cu", name_expressions=name_expressions, method="cubin")
    log = io.StringIO()
    try:
        cubin, _ = program.compile(options, log)
    except compiler.CompileException as error:
        return Built(error.get_message())
    # CuPy drops the last byte of every result, as if it ended a string.
    return Built(log.getvalue(), cubin + b"\0", nvrtc.getPTX(program.ptr).decode(errors="replace"))
