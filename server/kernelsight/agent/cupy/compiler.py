"""Compiles CUDA C++ as CuPy does: with its NVRTC, its headers and its options."""

from __future__ import annotations

import base64

import cupy

from ..messages import Reply
from ..messages.cupy import CupyRequest
from . import hooks

_SELF_TEST = CupyRequest(
    arch="sm_80",
    source='extern "C" __global__ void test(float* a) { a[threadIdx.x] *= 2; }',
    file="/test.cu",
    options=[],
    name_expressions=[],
    translate_cucomplex=False,
)


def start() -> str:
    name = f"CuPy {cupy.__version__}"
    try:
        reply = handle(_SELF_TEST)
    except (AttributeError, TypeError) as error:
        raise RuntimeError(f"{name} is not supported: {error}") from error
    if not reply["cubin"]:
        raise RuntimeError(f"{name} failed a test compile: {reply['log']}")
    return f"{name} with NVRTC {hooks.nvrtc_version()}"


def handle(request: CupyRequest) -> Reply:
    source = f'#line 1 "{request["file"]}"\n{request["source"]}'
    source, options = hooks.prepare(source, request["options"], request["translate_cucomplex"])
    built = hooks.build(source, options, request["arch"], request["name_expressions"])
    return Reply(cubin=base64.b64encode(built.cubin).decode(), ptx=built.ptx, log=built.log)
