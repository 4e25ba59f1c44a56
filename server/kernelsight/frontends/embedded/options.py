"""Which of a kernel's `options` reach the compiler. Some of nvcc's start programs, and some of NVRTC's write files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from kernelsight.frontends.cuda_cpp import flags
from kernelsight.launches.python.assuming import assume
from kernelsight.launches.python.files import candidates
from kernelsight.launches.python.values import Symbol, Value, is_known

_NVRTC_ONLY = re.compile(
    r"""-[DU]\w[^\0]* | --?(?:device-as-default-execution-space|default-device|device-int128|device-float128|minimal
      |builtin-move-forward=\w+|builtin-initializer-list=\w+|disable-warnings|extensible-whole-program|ewp
      |diag-(?:suppress|warn|error)=[\d,]+|no-source-include)""",
    re.VERBOSE,
)
_NVCC_ONLY = re.compile(r"--?(?:expt-.*|extended-lambda|allow-unsupported-compiler|default-stream=.*|O\d)")
_OF_THIS_MACHINE = re.compile(
    r"--?(?:arch|gpu-architecture|code|gencode|generate-code|ccbin|t|threads)\b|arch=|sm_|-[lL]"
)


def folders(given: Value) -> list[str | None]:
    """The flags for some include folders. None stands for those that are not known."""
    listed = given if isinstance(given, list | tuple) else [given]
    return [f"-I{each}" if isinstance(each, str | PurePath) else None for each in listed]


def readable(given: Value, more: Sequence[str | None] = ()) -> dict[str, Value]:
    """The `options` that are known or can be assumed, with `unread` and `lacks_folders` where others are left out."""
    listed = given.example if isinstance(given, Symbol) and isinstance(given.example, list | tuple) else given
    found: dict[str, Value] = {"options": []}
    if listed is not given or not isinstance(listed, list | tuple):
        found["unread"] = True
    for option in listed if isinstance(listed, list | tuple) else ():
        text = guess.value if (guess := assume(option)) else None
        if is_known(option) or (isinstance(text, str) and text.startswith("-D")):
            found["options"].append(option)
        elif isinstance(text, str) and text.startswith("-I"):
            found["lacks_folders"] = True
        elif not isinstance(text, str) or not _OF_THIS_MACHINE.match(text):
            found["unread"] = True
        elif found["options"] and found["options"][-1] in ("-arch", "-gencode", "-code"):
            found["options"].pop()
    found["options"] += filter(None, more)
    return found | ({"lacks_folders": True} if None in more else {})


def _folder(option: str, beside: Path) -> str:
    """A relative include folder is looked for as a relative file is."""
    if not option.startswith("-I") or not option[2:].strip() or "\0" in option:
        return option
    places = candidates(option[2:].strip(), beside)
    return f"-I{next((each for each in places if each.is_dir()), places[0])}"


def sift(given: Sequence[str], backend: str, beside: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The options to compile with, and notes on the others."""
    words = [re.sub(r"^(-[DU]|--?[\w-]+(?<!-I)) +", _joint, each.strip()) for each in given]
    kept, refused = flags.sift([_folder(each, beside) for each in words], beside.parent)
    if backend != "nvcc":
        kept = [each for each in kept if not _NVCC_ONLY.fullmatch(each)] + list(filter(_NVRTC_ONLY.fullmatch, refused))
        refused = [each for each in refused if not _NVRTC_ONLY.fullmatch(each)]
    note = f"It is compiled without `{' '.join(refused)}`: only options that are known to be harmless are used."
    return tuple(kept), (note,) if refused else ()


def _joint(option: re.Match[str]) -> str:
    """NVRTC takes an option and its value in one string, with a space between them."""
    return option[1] if option[1] in ("-D", "-U") else f"{option[1]}="
