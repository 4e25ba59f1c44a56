"""Compiles CUDA C++ as CuPy does: with its NVRTC, its headers and its options."""

from __future__ import annotations

import base64
import json
import re
import tempfile
from pathlib import Path

import cupy

from ..messages import Reply
from ..messages.cupy import CompileRequest, Details, Request
from . import generating, hooks, transpiling

# Without these headers, correct kernels would get errors.
_SOURCE = """
#if !__has_include(<cupy/carray.cuh>) || !__has_include(<cuda_fp16.h>)
#error the headers of CuPy or of the CUDA runtime were not found
#endif
extern "C" __global__ void test(float* a) { a[threadIdx.x] *= 2; }
"""
_SELF_TEST = CompileRequest(
    task="compile",
    arch="sm_80",
    source=_SOURCE,
    file="/test.cu",
    headers={},
    options=[],
    name_expressions=[],
    translate_cucomplex=False,
    jitify=False,
)


def start() -> str:
    name = f"CuPy {cupy.__version__}"
    try:
        hooks.find_nvrtc()
        reply = handle(_SELF_TEST)
    except (AttributeError, TypeError) as error:
        raise RuntimeError(f"{name} is not supported: {error}") from error
    if not reply["cubin"]:
        raise RuntimeError(f"{name} failed a test compile: {reply['log']}")
    return f"{name} with NVRTC {hooks.nvrtc_version()}"


def knows(arch: str) -> bool:
    return bool(handle(_SELF_TEST | {"arch": arch})["cubin"])


def _named(file: str, text: str) -> str:
    return f"#line 1 {json.dumps(file, ensure_ascii=False)}\n{text}\n"


def _compile(request: CompileRequest) -> Reply:
    folders = [each[2:] for each in request["options"] if each.startswith("-I/")]
    with tempfile.TemporaryDirectory() as mirror:
        for file, text in request["headers"].items():
            Path(mirror + file).parent.mkdir(parents=True, exist_ok=True)
            Path(mirror + file).write_text(_named(file, text), "utf-8")
        prepared = hooks.prepare(
            _named(request["file"], request["source"]),
            [*(f"-I{mirror}{folder}" for folder in folders), *request["options"]],
            translate_cucomplex=request["translate_cucomplex"],
            jitify=request["jitify"],
        )
        built = hooks.build(
            prepared["source"], prepared["options"], request["arch"], request["name_expressions"], request["jitify"]
        )
    # A header that a macro names is not among those sent, and shows only in the line table or in an error.
    named = {*re.findall(r'\.file\s+\d+\s+"([^"]+)"', built.ptx), *re.findall(r"^(/.+?)\(\d+\):", built.log, re.M)}
    read = sorted(each for each in named - {*request["headers"]} if each.startswith(tuple(folders)))
    return Reply(cubin=base64.b64encode(built.cubin).decode(), ptx=built.ptx, log=built.log, dependencies=read)


def _generate(request: Request) -> Details:
    if request["task"] == "jit":
        return transpiling.transpile(request)
    if request["task"] == "prepare":
        prepared = hooks.prepare("", request["options"], translate_cucomplex=request["translate_cucomplex"])
        return Details(generated=[prepared])
    assert request["task"] != "compile"
    generate = generating.elementwise if request["task"] == "elementwise" else generating.reduction
    try:
        return Details(generated=generate(request))
    except (ValueError, NotImplementedError, IndexError) as error:
        return Details(error=str(error))


def handle(request: Request) -> Reply:
    return _compile(request) if request["task"] == "compile" else Reply(details=dict(_generate(request)))
