"""Which compiler flags a file may ask for. Many of nvcc's start programs, so only known ones pass."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from kernelsight.model.kernel import Problem
from kernelsight.model.text import Source
from kernelsight.syntax import directives

# nvcc hands a macro's value to a shell, so what a shell would expand is not allowed in one.
_HARMLESS = re.compile(
    r"""-[DU]\w+(?:=[\w.+\-*/:<>() ]*)? | -I/.* | -O[0-3] | -G | --device-debug | --?std=c\+\+\d\d | --?use_fast_math
      | --?(?:ftz|prec-div|prec-sqrt|fmad|rdc|relocatable-device-code)=(?:true|false) | --?maxrregcount=\d+
      | --?(?:expt-relaxed-constexpr|expt-extended-lambda|extended-lambda|restrict|extra-device-vectorization)""",
    re.VERBOSE,
)
_TAKES_VALUE = {"-I": "", "-D": "", "-U": "", "-std": "=", "--std": "=", "-maxrregcount": "=", "--maxrregcount": "="}


def sift(given: Iterable[str], folder: Path) -> tuple[list[str], list[str]]:
    """The flags that may be used, each as one word and with its folder absolute, and the others."""
    kept: list[str] = []
    refused: list[str] = []
    parts = iter(given)
    for flag in parts:
        flag += _TAKES_VALUE[flag] + next(parts, "") if flag in _TAKES_VALUE else ""
        flag = "-I" + os.path.normpath(folder / flag[2:]) if flag.startswith("-I") else flag
        (kept if _HARMLESS.fullmatch(flag) else refused).append(flag)
    return kept, refused


def from_comments(source: Source) -> tuple[list[str], list[Problem]]:
    flags, problems = [], []
    for argument in directives.named(source, "flags"):
        try:
            kept, refused = sift(shlex.split(argument.text), source.path.parent)
        except ValueError as error:
            problems.append(Problem(argument, f"These flags cannot be read: {str(error).lower()}."))
            continue
        flags += kept
        if refused:
            message = f"`{' '.join(refused)}` is not used: a comment may give only flags that cannot start a program."
            problems.append(Problem(argument, message))
    return flags, problems
