"""Compiles CUDA C++ that holds no host code."""

from __future__ import annotations

import base64
from collections.abc import Callable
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


def _build(request: NvrtcRequest) -> tuple[Any, bool]:
    headers = request["headers"]
    texts, names = ([each.encode(errors="replace") for each in part] for part in (headers.values(), headers))
    program = nvrtc.nvrtcCreateProgram(
        request["source"].encode(errors="replace"), b"main.cu", len(names), texts, names
    )[1]
    given = [
        f"-arch={request['arch']}",
        "-lineinfo",
        "-default-device",
        "-Xptxas=-v",
        "-Xptxas=-annotate",
        *request["options"],
    ]
    options = [each.encode(errors="surrogateescape") for each in (*given, *_toolkit_options())]
    return program, not nvrtc.nvrtcCompileProgram(program, len(options), options)[0]


def start() -> str:
    name = "NVRTC {}.{}".format(*nvrtc.nvrtcVersion()[1:])
    reply = handle(NvrtcRequest(arch="sm_80", source="__global__ void k() {}", headers={}, options=[]))
    if not reply.get("cubin"):
        raise RuntimeError(f"{name} failed a test compile: {reply['log']}")
    return name


def handle(request: NvrtcRequest) -> Reply:
    program, built = _build(request)
    log = (
        _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0").decode(errors="replace")
    )
    if not built:
        return Reply(log=log)
    cubin = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    ptx = _output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).rstrip(b"\0").decode(errors="replace")
    return Reply(cubin=base64.b64encode(cubin).decode(), ptx=ptx, log=log)
