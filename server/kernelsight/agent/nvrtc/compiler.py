"""Compiles CUDA C++ that holds no host code."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from ..messages import Reply
from ..messages.nvrtc import NvrtcRequest


@cache
def _toolkit_options() -> list[str]:
    return [f"-I{folder}" for name in ("cudart", "cccl") if (folder := pathfinder.find_nvidia_header_directory(name))]


def _output(program: Any, size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
    # Never `bytes`: NVRTC would write into the one-byte object that Python shares.
    buffer = bytearray(size(program)[1])
    get(program, buffer)
    return bytes(buffer)


@cache
def _reporting_options() -> list[str]:
    """ptxas marks spills from CUDA 12.5 on, and refuses the request before."""
    return ["-Xptxas=-v", "-Xptxas=-annotate"] if _test("sm_80", "-Xptxas=-annotate")[1] else ["-Xptxas=-v"]


def _build(request: NvrtcRequest, reporting: Sequence[str]) -> tuple[Any, bool]:
    headers = request["headers"]
    texts, names = ([each.encode(errors="replace") for each in part] for part in (headers.values(), headers))
    source, file = request["source"].encode(errors="replace"), request.get("file", "main.cu").encode()
    program = nvrtc.nvrtcCreateProgram(source, file, len(names), texts, names)[1]
    for name in request.get("name_expressions", ()):
        nvrtc.nvrtcAddNameExpression(program, name.encode(errors="replace"))
    given = [f"-arch={request['arch']}", "-lineinfo", *reporting, *request["options"]]
    given += [] if "file" in request else ["-default-device"]
    options = [each.encode(errors="surrogateescape") for each in (*given, *_toolkit_options())]
    return program, not nvrtc.nvrtcCompileProgram(program, len(options), options)[0]


def _test(arch: str, *reporting: str) -> tuple[Any, bool]:
    return _build(NvrtcRequest(arch=arch, source="__global__ void k() {}", headers={}, options=[]), reporting)


def _log(program: Any) -> str:
    log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    return log.rstrip(b"\0").decode(errors="replace")


def start() -> str:
    name = "NVRTC {}.{}".format(*nvrtc.nvrtcVersion()[1:])
    program, built = _test("sm_80", *_reporting_options())
    if not built:
        raise RuntimeError(f"{name} failed a test compile: {_log(program)}")
    return name


def knows(arch: str) -> bool:
    return _test(arch)[1]


def handle(request: NvrtcRequest) -> Reply:
    program, built = _build(request, _reporting_options())
    log = _log(program)
    if not built:
        return Reply(log=log) if knows(request["arch"]) else Reply(unknown_target=request["arch"])
    cubin = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    ptx = _output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0").decode(errors="replace")
    return Reply(cubin=base64.b64encode(cubin).decode(), ptx=ptx, log=log)
