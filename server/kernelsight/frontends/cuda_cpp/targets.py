"""Chooses `sm_90a` and its like, whose instructions only GPUs of just that kind have."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from kernelsight.model.machine import Target, family

_NOT_ON_TARGET = re.compile(
    r"(?:not supported|cannot be compiled) (?:on|for) (?:\.target|architecture)|requires \.target sm_\d+[af]"
    r"|only supported (?:on|for) .*sm_?\d+[af]|__cuda_ptx_\w+_is_not_supported_before_SM_\d+[af]"
)
_HOMES = {r"wgmma|setmaxnreg": "sm_90a", r"tcgen05": "sm_100a"}
_FEATURE_TEST = re.compile(r"__CUDA_ARCH_FEAT_SM(\d+)_ALL|__CUDA_ARCH_(?:FAMILY_)?SPECIFIC__")


def _kin(target: Target, named: Iterable[str]) -> list[str]:
    """Those for the target's own GPU, the most specific first."""
    own = {each for each in named if family(each) == family(target.arch)}
    return sorted(own, key=lambda each: (each[-1] != "a", each[-1] != "f"))


def _has_variants(target: Target) -> bool:
    return target.capability[0] >= 9 and target.arch[-1].isdigit()


def at_first(target: Target, named: Sequence[str], texts: Iterable[str]) -> str:
    """`named` are the architectures of the build or of a comment. Code that tests for a variant's features gets it."""
    if not _has_variants(target):
        return target.arch
    if own := _kin(target, named):
        return own[0]
    tests = (found[1] for text in texts if "__CUDA_ARCH_" in text for found in _FEATURE_TEST.finditer(text))
    return target.arch + "a" if any(each in (None, target.arch[3:]) for each in tests) else target.arch


def lacks_an_instruction(log: str) -> bool:
    return _NOT_ON_TARGET.search(log) is not None


def by_need(log: str, target: Target, named: Sequence[str], tried: Sequence[str]) -> str | None:
    """The next to try, if a compile failed for an instruction that its architecture lacks.

    Another GPU's is taken only where the code is known to be meant for it, or where no GPU was asked for.
    """
    refusals = " ".join(line for line in log.splitlines() if lacks_an_instruction(line))
    if not refusals:
        return None
    homes = [arch for pattern, arch in _HOMES.items() if re.search(pattern, refusals)]
    choices = [family(target.arch) + "a"] if target.capability[0] >= 9 else []
    if not _kin(target, named):
        choices += sorted(named, key=lambda each: (each not in homes, each[-1] != "a"))[:1]
    if target.origin == "default":
        choices += homes
    return next((each for each in choices if each not in tried), None)


def note(arch: str, target: Target) -> str:
    if family(arch) == family(target.arch):
        return f"Compiled for {arch}, as the file does not compile for {target.arch}."
    return f"Compiled for {arch}: the file has instructions that {target.arch} lacks, and cannot run there."
