"""Clang's flags for CUDA, in nvcc's spelling."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

ALWAYS = ("--expt-relaxed-constexpr", "--extended-lambda")
"""What clang allows without a flag."""
_SPELLINGS = {
    r"-ffast-math|-Ofast": "--use_fast_math",
    r"-f(?:cuda|gpu)-flush-denormals-to-zero": "-ftz=true",
    r"-ffp-contract=off": "-fmad=false",
    r"-f(?:cuda|gpu)-rdc": "-rdc=true",
    r"-fgpu-default-stream=(.*)": r"--default-stream=\1",
    r"--(?:cuda-gpu|offload)-arch(=.*)?": r"-arch\1",
    r"-Xcuda-ptxas": "-Xptxas",
    r"-Xarch_host": "-Xcompiler",
    r"-iquote(.*)|--include-directory=?(.*)": r"-I\1\2",
    r"-idirafter(.*)": r"-isystem\1",
    r"--?std=(?:gnu|c)\+\+1z": "-std=c++17",
    r"--?std=(?:gnu|c)\+\+2a": "-std=c++20",
    r"--?std=gnu(.*)": r"-std=c\1",
}


def for_nvcc(words: Iterable[str]) -> Iterator[str]:
    yield from ALWAYS
    for word in (each for each in words if each != "-Xarch_device"):
        spelt = (found.expand(new) for old, new in _SPELLINGS.items() if (found := re.fullmatch(old, word)))
        yield next(spelt, word)
