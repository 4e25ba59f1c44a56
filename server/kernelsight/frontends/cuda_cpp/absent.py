"""Tells errors that come from what this machine lacks from faults in the user's code."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable

from kernelsight.frontends.cuda_cpp.errors import Error

_NO_FILE = re.compile(
    r"""(.+): No such file or directory|'(.+)' file not found|(?:cannot|could not) open source file "(.+?)\""""
)
_UNDEFINED = re.compile(
    r'identifier "(\w+)" is undefined|"?(\w+)"? is not a template|namespace "(\w+)[\w:]*" has no member'
)
_NO_SCOPE = 'name followed by "::" must be a class or namespace name'
_TORCH = (
    r"at|c10|torch|(?:AT|C10|TORCH|CUDA_KERNEL)_\w+|gpuAtomic\w+|fastAtomicAdd|\w*Tensor\w*|\w*Half|BFloat16|\w+_type"
)
_FOREIGN = re.compile(r"(?<![\w:.>])(?:([A-Za-z_]\w*)(?=\s*::)|([A-Z][A-Z\d]*(?:_[A-Z\d]+)+)\b)")
_INSTALLED = re.compile(
    r"std|cuda|cub|thrust|nvcuda|wmma|cooperative_groups|(?:M|FLT|DBL|U?INT\d*|U?L?LONG|SIZE|CHAR|HUGE|CUDART|CU)_\w+"
)
INCLUDER = "the file that would include it"
"""Stands for what a header that nothing includes takes for granted."""
STANDARD = "libstdc++"
"""Stands for the headers of the host's standard library, which NVRTC cannot read."""
_LIBRARIES = {
    re.escape(STANDARD): r"std|RAND_MAX|EXIT_\w+|FILE|stderr|stdout|M_\w+|HUGE_VALF?|u?int\w+_t|cuda[A-Z]\w+",
    r"(?:torch|ATen|c10|THC)/.*": _TORCH,
    r"pybind11/.*|Python\.h": r"py\w*|Py\w+|PYBIND\w+",
    r"mpi\.h": r"MPI\w*",
    r"omp\.h": r"omp_\w+",
    r"(nccl|cublas|cudnn|curand|cufft|cusparse|cusolver|nvtx|nvml|nvshmem).*": r"(?i:{0})\w*|skipahead\w*",
}
# What CUDA 12 and 13 removed, or gave other parameters.
_REMOVED = re.compile(
    r"""\b(?:(?:memoryC|c)lockRate | deviceOverlap | kernelExecTimeoutEnabled | computeMode | maxTexture1DLinear
      | singleToDoublePrecisionPerfRatio | cooperativeMultiDeviceLaunch | cudaLaunchCooperativeKernelMultiDevice
      | cudaThread(?:Synchronize|Exit|[GS]et(?:Limit|CacheConfig)) | cuda(?:Bind|Unbind)Texture\w* | cudaBindSurface\w*
      | cudaSetDoubleFor\w+ | cudaMemAdvise | cudaMemPrefetchAsync | cuMemAdvise | cuMemPrefetchAsync | cuCtxCreate
      | cudaGraph(?:Add|Remove)Dependencies | cudaGraphAddNode | cudaGraphGetEdges | cudaStreamGetCaptureInfo\w*
      | cudaStreamUpdateCaptureDependencies | cudaGetDriverEntryPoint | (?:unary|binary)_function)\b""",
    re.VERBOSE,
)


def missing_header(error: Error) -> str | None:
    found = _NO_FILE.match(error.message)
    return found[found.lastindex or 0] if found else None


def removed_api(error: Error) -> str | None:
    """The name, if the error is at a part of CUDA's host API that other versions of the toolkit have."""
    if found := re.match(r'namespace "(thrust|cub)\b[^"]*" has no member (?:class )?"(\w+)"', error.message):
        return f"{found[1]}::{found[2]}"
    about = error.message if re.search("is undefined|has no member", error.message) else error.rest
    found = _REMOVED.search(about)
    return found[0] if found else None


def misspelt(name: str, known: Iterable[str]) -> bool:
    return bool(difflib.get_close_matches(name, [each for each in known if each != name], 1, 0.85))


def undefined_name(error: Error) -> str | None:
    if _NO_SCOPE in error.message or error.message == "name must be a namespace name":
        return error.token
    found = _UNDEFINED.search(error.message)
    return found[found.lastindex or 0] if found else None


def undefined_value(error: Error) -> str | None:
    """With its namespace."""
    found = re.fullmatch(r'identifier "(\w+)" is undefined|namespace "([\w:]+)" has no member "(\w+)"', error.message)
    return (found[1] or f"{found[2]}::{found[3]}") if found else None


def foreign_name(code: str, declared: Collection[str]) -> str | None:
    """A namespace or a macro in some code that neither the user nor CUDA declares. It would upset the parser."""
    for found in _FOREIGN.finditer(code):
        name = found[1] or found[2]
        if name not in declared and not _INSTALLED.fullmatch(name):
            return name
    return None


def supplier_of_unknown(name: str, headers: Collection[str]) -> str | None:
    """The missing header that may declare a namespace or a macro."""
    strangers = []
    for header in headers:
        known = [(found, names) for pattern, names in _LIBRARIES.items() if (found := re.fullmatch(pattern, header))]
        if any(re.fullmatch(names.format(*found.groups()), name) for found, names in known):
            return header
        strangers += [] if known else [header]
    return next(iter(strangers), None)


def supplier(error: Error, headers: Collection[str], declared: Collection[str]) -> str | None:
    """The missing header that may declare the name that an error is about."""
    name = undefined_name(error)
    header = supplier_of_unknown(name, headers) if name else None
    if not name or not header or any(re.fullmatch(pattern, header) for pattern in _LIBRARIES):
        return header
    # Of a library that we do not know, any type, function, namespace or macro may be; a plain variable is not.
    used = re.search(rf"\b{re.escape(name)}\b\s*(?:\(|::|<\w|[*&]*\s*[A-Za-z_]|\*+\s*\))", error.rest)
    used = used or re.search(rf"\bnamespace\s+{re.escape(name)}\b", error.rest)
    foreign = (used or not name.islower() or name == "std") and not misspelt(name, declared)
    return header if foreign else None
