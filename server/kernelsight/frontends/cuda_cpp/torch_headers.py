"""PyTorch's headers, where no flag leads to them: stand-in declarations, or those of the user's environment."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from kernelsight.frontends.cuda_cpp import site_headers

STAND_IN = "kernelsight-torch.h"
IN_USE = "#warning kernelsight-stand-in"
"""What the log of a compile with the stand-in holds."""
LACKING = "more of PyTorch than the stand-in declarations have"
NOTE = "PyTorch's types are stand-in declarations; give its include folders with `-I` to use its own."
ALWAYS = "--expt-relaxed-constexpr"
"""The flag that no build of an extension lacks."""
NO_HALF_OPERATORS = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
)
"""PyTorch's build gives them, and many extensions take them back."""

HEADER = re.compile(r"(?:torch|ATen|c10|THC)/.*")
NAMES = re.compile(r"\b(?:(?:at|c10|torch)\s*::|C10_|CUDA_KERNEL_|gpuAtomic)")
_INCLUDE = re.compile(rf'#\s*include\s*[<"]({HEADER.pattern})[>"]')
# Extensions that do not include these headers often define the same names themselves.
_OPTIONAL_PARTS = {
    "KERNELSIGHT_TORCH_ATOMICS": "Atomic|KernelUtils.cuh|ApplyUtils",
    "KERNELSIGHT_TORCH_LOOPS": "detail/KernelUtils",
}


def included(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in _INCLUDE.findall(text)]


def substitute(header: str) -> str | None:
    """What has the most of a header that needs those of Python or of cuBLAS."""
    if re.fullmatch(r"torch/\w+\.h", header):
        return "<torch/types.h>"
    return "<c10/cuda/CUDAStream.h>" if header == "ATen/cuda/CUDAContext.h" else None


@cache
def _declarations() -> str:
    return Path(__file__).with_name("torch_stand_in.h").read_text()


def stand_in(headers: Iterable[str]) -> str:
    """The text that takes the place of some headers."""
    names = " ".join(headers)
    return (
        "".join(f"#define {part}\n" for part, sign in _OPTIONAL_PARTS.items() if re.search(sign, names))
        + _declarations()
    )


def installed(python: str | None) -> Path | None:
    """The include folder of the torch in the user's environment, or else in ours. `python` is the setting."""
    return site_headers.installed(python, site_headers.TORCH)


def flags_for(folder: Path) -> list[str]:
    """A build of torch for the CPU lacks the header that CMake writes for CUDA."""
    return [f"-isystem={folder}", f"-isystem={folder}/torch/csrc/api/include", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
