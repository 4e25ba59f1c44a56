"""Which compiler flags a file may ask for. Many of nvcc's start programs, so only known ones pass."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kernelsight.model.kernel import Problem
from kernelsight.model.text import Source
from kernelsight.syntax import directives

# Macros and folders may hold any character, as `toolchain.nvcc` keeps those from nvcc's shell.
_HARMLESS = re.compile(
    r"""-[DU]\w+(?:\([\w, .]*\))?(?:=[^\0\r\n]*)? | (?:-I|-isystem=)/[^\0]* | -include=[^\0\r\n"]+
      | -O[0-3] | -G | --device-debug | --?dopt=on | --?std=c\+\+\d\d | --?use_fast_math | --?maxrregcount=\d+
      | --?(?:ftz|prec-div|prec-sqrt|fmad|rdc|relocatable-device-code)=(?:true|false)
      | --?(?:expt-relaxed-constexpr|expt-extended-lambda|extended-lambda|restrict|extra-device-vectorization)
      | --?allow-unsupported-compiler | --?diag-suppress=[\w,]+ | --?default-stream=(?:legacy|null|per-thread)
      | -Xptxas=(?:-O[0-3] | --?(?:opt-level|maxrregcount|register-usage-level|maxntid|minnctapersm)=\d+
                 | --?(?:dlcm|dscm|flcm|fscm|def-load-cache|def-store-cache)=[a-z]{2}
                 | --?(?:fmad|allow-expensive-optimizations)=(?:true|false))""",
    re.VERBOSE | re.ASCII,
)
# These change no device code, or are the target's or Kernelsight's to choose.
_IDLE = re.compile(
    r"""--?(?:arch|gpu-architecture|code|gpu-code|gencode|generate-code|o|output-file|x|MF|MT|t|threads|Werror)=.*
      | -[lL].+ | -[cgw] | -MM?D | -m64 | --?(?:lineinfo|generate-line-info|forward-unknown-to-host-compiler|shared)
      | -Xptxas=(?:-v|--verbose|--?warn-[\w-]+)""",
    re.VERBOSE,
)
_SPELLINGS = {
    "--include-path": "-I", "--define-macro": "-D", "--undefine-macro": "-U", "--system-include": "-isystem",
    "--pre-include": "-include", "--ptxas-options": "-Xptxas", "--compiler-options": "-Xcompiler",
    "--optimize": "-O", "-optf": "--options-file", "--compiler-bindir": "-ccbin",
}  # fmt: skip
_JOINED = ("-I", "-D", "-U", "-O", "-l", "-L")
_TAKES_VALUE = re.compile(
    r"""-[IDUOlLoxt] | -X\w+ | -M[FT] | --?(?:isystem|include|options-file|ccbin|std|maxrregcount|ftz|prec-div|prec-sqrt
      |fmad|rdc|relocatable-device-code|default-stream|dopt|arch|gpu-architecture|code|gpu-code|gencode|generate-code
      |output-file|threads|Werror|diag-suppress)""",
    re.VERBOSE,
)
_ARCHITECTURE = re.compile(r"--?(?:arch|gpu-architecture|code|gpu-code|gencode|generate-code)=.*")


def one_word_each(given: Iterable[str]) -> Iterator[str]:
    """Each flag in one spelling, with its value."""
    parts = iter(given)
    for flag in parts:
        name, sign, value = flag.partition("=")
        if flag.startswith("-isystem/"):
            name, sign, value = "-isystem", "=", flag.removeprefix("-isystem")
        name = _SPELLINGS.get(name, name)
        if _TAKES_VALUE.fullmatch(name):
            yield name + ("" if name in _JOINED else "=") + (value if sign else next(parts, ""))
        else:
            yield "-rdc=true" if flag in ("-dc", "--device-c") else flag


def _expanded(flag: str, folder: Path) -> list[str]:
    """Lists are taken apart, and paths made absolute."""
    if searched := re.fullmatch(r"(-I|-isystem=|-include=)([^\0]+)", flag):
        path = os.path.normpath(folder / searched[2])
        return [flag if searched[1] == "-include=" and not os.path.lexists(path) else searched[1] + path]
    if flag.startswith("-Xptxas="):
        options = re.sub(r"(?<=[a-z]) +(?=\w)", "=", flag.removeprefix("-Xptxas="))
        return [f"-Xptxas={each}" for each in options.replace(",", " ").split()]
    if re.fullmatch(r"-D\w+(?:=\w*)?(?:,[A-Za-z_]\w*(?:=\w*)?)+", flag):
        return [f"-D{each}" for each in flag[2:].split(",")]
    return [flag.replace("\\,", ",") if flag.startswith("-D") else flag]


def normalised(given: Iterable[str], folder: Path) -> list[str]:
    """The flags that matter to device code, each as one word and with its folder absolute."""
    return [each for flag in one_word_each(given) for each in _expanded(flag, folder) if not _IDLE.fullmatch(each)]


def sift(given: Iterable[str], folder: Path) -> tuple[list[str], list[str]]:
    """The normalised flags that may be used, and the others."""
    flags = normalised(given, folder)
    return [each for each in flags if _HARMLESS.fullmatch(each)], [f for f in flags if not _HARMLESS.fullmatch(f)]


def architectures(given: Iterable[str]) -> list[str]:
    """Those that some flags compile for, as `sm_90a`."""
    values = " ".join(filter(_ARCHITECTURE.fullmatch, one_word_each(given)))
    return list(dict.fromkeys(f"sm_{each}" for each in re.findall(r"\b(?:sm|compute)_([1-9]\d\d?[af]?)\b", values)))


def settled(flags: Sequence[str]) -> list[str]:
    """The last of each option wins, where nvcc would refuse or warn of two."""
    last: dict[str, str] = {}
    for at, flag in enumerate(flags):
        single = re.match(r"-[DU](\w+)|--?(std|maxrregcount|ftz|prec-div|prec-sqrt|fmad|rdc)=|-(O)\d", flag)
        last[repr(single.groups()) if single else flag if _HARMLESS.fullmatch(flag) else str(at)] = flag
    return list(last.values())


def architectures_in_comments(source: Source) -> list[str]:
    return architectures(word for each in directives.named(source, "flags") for word in each.text.split())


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
