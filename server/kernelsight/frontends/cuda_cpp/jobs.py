"""Turns a unit, or a slice of one, into a job for nvcc or NVRTC."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from kernelsight.agent.messages.nvrtc import NvrtcRequest
from kernelsight.frontends.cuda_cpp import torch_headers
from kernelsight.frontends.cuda_cpp.host_code import PLACEHOLDER, PLACEHOLDER_DEFINITION
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import AgentJob, NvccJob
from kernelsight.syntax.cpp.text import includes, masked

MISSING = re.compile(r"warning\b.*kernelsight-missing <(.+?)>")
"""What a slice's compile says of each header that it went without."""

# What device code takes for granted once a missing header, or the host's standard library, has been included.
_IMPLIED = {
    r"__half|\bhalf2?\b|2half": "cuda_fp16.h",
    r"bfloat16": "cuda_bf16.h",
    r"__nv_fp8": "cuda_fp8.h",
}
_HOST_HEADERS = "cassert cfloat climits cmath cstdint cstdio limits type_traits".split()
_NVRTC_HEADERS = "cassert cfloat climits cstddef cstdint limits".split()
_NVRTC_PRELUDE = """
typedef unsigned int uint; typedef unsigned short ushort; typedef unsigned long ulong; typedef long ssize_t;
#ifndef INFINITY
#define INFINITY (cuda::std::numeric_limits<float>::infinity())
#endif
#ifndef NAN
#define NAN (cuda::std::numeric_limits<float>::quiet_NaN())
#endif
#ifndef NULL
#define NULL 0
#endif
"""
_BINDINGS = """
struct kernelsight_module { template <class... A> kernelsight_module& def(A...); };
#define PYBIND11_MODULE(name, module) void kernelsight_bindings(kernelsight_module& module)
"""
_NVRTC_NAMES = "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t".split()
_MATH_CONSTANTS = {
    "M_PI": "3.14159265358979323846", "M_PI_2": "1.57079632679489661923", "M_PI_4": "0.78539816339744830962",
    "M_1_PI": "0.31830988618379067154", "M_2_PI": "0.63661977236758134308", "M_2_SQRTPI": "1.12837916709551257390",
    "M_SQRT2": "1.41421356237309504880", "M_SQRT1_2": "0.70710678118654752440", "M_E": "2.7182818284590452354",
    "M_LN2": "0.69314718055994530942", "M_LN10": "2.30258509299404568402", "M_LOG2E": "1.4426950408889634074",
}  # fmt: skip
_FOR_DEVICES = re.compile(
    r"cuda_(?:fp\d+|bf16|pipeline\w*|awbarrier\w*)\.h|cooperative_groups.*|mma\.h|cuda/.*|cub/.*|thrust/complex\.h"
    r"|cuComplex\.h|math_constants\.h|curand_kernel\.h"
)
_HOST_ONLY = re.compile(r"\w+|std\w+\.h|(?:assert|float|limits|math|string|time)\.h|(?:cuda|vector|device)\w*\.h")
_NVRTC_FLAG = re.compile(
    r"-[DUIG].*|-Xptxas=.*|--?(?:std|maxrregcount|ftz|prec-div|prec-sqrt|fmad|rdc|relocatable-device-code|dopt)=.*"
    r"|--?(?:use_fast_math|restrict|extra-device-vectorization|device-debug)"
)


def whole(unit: Unit) -> NvccJob:
    return NvccJob(unit.main, tuple((path, str(text)) for path, text in unit.texts.items()), unit.flags, unit.arch)


def _if_found(header: str, otherwise: str, line: int) -> str:
    """It counts as one line, so that an error within the header leads back to that."""
    return f"#if __has_include({header})\n#line {line}\n#include {header}\n#else\n{otherwise}\n#endif\n#line {line + 1}"


def _sliced_texts(unit: Unit, broken: Collection[str], nvrtc: bool) -> dict[Path, str]:
    """Each text with the headers of others made optional. `broken` ones need a header that is missing."""
    code = "\n".join(re.sub(r"(?m)^[ \t\f]*+#\s*include.*", "", text) for text in unit.texts.values())
    texts = {}
    for path, text in unit.texts.items():
        parts, done = [], 0
        for found in includes(masked(text, strings=False)):
            name, written = found[2], text[found.start(1) : found.end()]
            own, library = Path(os.path.normpath(path.parent / name)), name.partition("/")[0]
            warning, line = f"#warning kernelsight-missing <{name}>", text.lines.position(found.start())[0] + 1
            if own in unit.texts:
                new = f'#include "{own}"' if nvrtc else found[0]
            elif library in ("thrust", "cub") and not re.search(rf"\b{library}\b", code):
                new = ""
            elif name in broken and not nvrtc and (lesser := torch_headers.substitute(name)):
                new = f"{warning}\n{_if_found(lesser, '', line)}"
            elif name in broken or (nvrtc and not _FOR_DEVICES.fullmatch(name)):
                new = "" if _HOST_ONLY.fullmatch(name) and name not in broken else warning
            else:
                new = _if_found(written, warning, line)
            parts += [text[done : found.start()], new]
            done = found.end()
        texts[path] = re.sub(r"(?m)^ ++$", "", "".join([*parts, text[done:]]))
    prelude = _prelude(code, nvrtc)
    if not nvrtc and (headers := torch_headers.included(unit.texts.values())):
        texts[unit.main.with_name(torch_headers.STAND_IN)] = torch_headers.stand_in(headers)
        prelude += f'\n#if !__has_include(<c10/util/Half.h>)\n#include "{torch_headers.STAND_IN}"\n#endif'
    if not nvrtc and "PYBIND11_MODULE" in code:
        prelude += _BINDINGS
    if PLACEHOLDER in code:
        prelude += PLACEHOLDER_DEFINITION
    return texts | {unit.main: f"{prelude}\n#line 1\n{texts[unit.main]}"}


def _prelude(code: str, nvrtc: bool) -> str:
    own_half = re.search(r"\b(?:struct|class|using)\s+half\b|\bhalf\s*;", code)
    headers = [header for pattern, header in _IMPLIED.items() if re.search(pattern, code) and not own_half]
    if not nvrtc:
        return "\n".join(f"#include <{header}>" for header in (*_HOST_HEADERS, *headers))
    standard = "std::" in code
    headers += (f"cuda/std/{each}" for each in _NVRTC_HEADERS + ["cmath", "type_traits"] * standard)
    lines = [f"#include <{header}>" for header in headers] + [f"using cuda::std::{name};" for name in _NVRTC_NAMES]
    lines += (f"#ifndef {name}\n#define {name} {value}\n#endif" for name, value in _MATH_CONSTANTS.items())
    return "\n".join([*lines, _NVRTC_PRELUDE, "namespace std { using namespace cuda::std; }"])


def slice_for_nvcc(broken: Collection[str], unit: Unit) -> NvccJob:
    return NvccJob(unit.main, tuple(_sliced_texts(unit, broken, False).items()), unit.flags, unit.arch)


def slice_for_nvrtc(broken: Collection[str], unit: Unit, quick: bool = False) -> AgentJob:
    """`quick` has no effect."""
    named = {
        str(path): f"#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{text}\n"
        for path, text in _sliced_texts(unit, broken, True).items()
    }
    flags = (re.sub(r"^-(?:isystem|idirafter)=", "-I", flag) for flag in unit.flags)
    options = [flag for flag in flags if _NVRTC_FLAG.fullmatch(flag)]
    return AgentJob(
        "nvrtc",
        json.dumps(NvrtcRequest(arch=unit.arch, source=named.pop(str(unit.main)), headers=named, options=options)),
    )
