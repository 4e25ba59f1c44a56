"""Finds where C++ host code allows a kernel more than the default of dynamic shared memory."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from kernelsight.syntax.cpp.text import LAUNCH, masked

WORDS = ("cudaFuncAttributeMaxDynamicSharedMemorySize", "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES")
_OTHER_PURPOSES = re.compile(r"\bcuda(?:Func|Occupancy|Launch)\w*\s*\(|\b__global__\b")


def _statement_before(text: str, at: int) -> str:
    return text[max(text.rfind(each, 0, at) for each in ";{}") + 1 : at]


def _opt_ins(text: str) -> list[str]:
    return [_statement_before(text, found.start()) for found in re.finditer("|".join(WORDS), text)]


def opts_in(kernel: str, kernels: Collection[str], texts: Sequence[str], declared: Collection[str]) -> bool:
    """By its name, or perhaps through a pointer, a macro or a function. `declared` names those in view."""
    code = [masked(str(text)) for text in texts]
    statements = [each for text in code for each in _opt_ins(text)]
    named = [set(re.findall(r"\w+", each)) for each in statements]
    if any(kernel in each for each in named):
        return True
    indirect = any(each.isdisjoint(kernels) for each in named)
    if indirect and any("##" in text for text in code):
        return True
    for text in code:
        for use in re.finditer(rf"\b{re.escape(kernel)}\b(?!\s*(?:<[^;]*?>\s*)?(?:{LAUNCH.pattern}|\())", text):
            before = _statement_before(text, use.start())
            callee = re.search(r"(\w+)\s*\([^()]*$", before)
            if not _OTHER_PURPOSES.search(before) and (indirect or (callee and callee[1] not in declared)):
                return True
    return False
