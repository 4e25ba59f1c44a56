"""As much of a module as one kernel needs, in a form that stays the same when its lines or other kernels move."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import NamedTuple

from kernelsight.binary.ptx.listing import Statement, read_ptx
from kernelsight.binary.sass import Locator
from kernelsight.model.text import Place

_VARIABLE = re.compile(
    r"^(?:\.(?:visible|weak|extern|common)\s+)*\.(?:global|shared|const)\s[^;=\[]*?([\w$]+)(?:\[\d*\])*(?=\s*[;=])",
    re.MULTILINE,
)
_NUMBERED = re.compile(r"(\$L__BB|__local_depot)\d+")
"""By their function's place in the module."""


class Excerpt(NamedTuple):
    text: str
    """Each `.loc` in it has one number, which counts into `places`."""
    places: tuple[tuple[Place, ...], ...]
    """The user's lines, the innermost first. The first entry has none."""


@lru_cache(maxsize=2)
def _variables(ptx: str) -> dict[str, str]:
    """Their declarations, without initialisers: host code may overwrite those."""
    return {found[1]: f"{found[0]};" for found in _VARIABLE.finditer(ptx)}


def _is_code(statement: Statement) -> bool:
    return not statement.text.lstrip().startswith(("//", ".", ")"))


def excerpt(ptx: str, symbol: str, locate: Locator) -> Excerpt:
    """Its text is empty if the module does not hold the kernel."""
    numbers: dict[tuple[Place, ...], int] = {(): 0}
    lines: list[str] = []
    last: tuple[Place, ...] = ()
    for statement in read_ptx(ptx, symbol, cache(locate)):
        if statement.places != last and _is_code(statement) and statement.text.strip():
            last = statement.places
            lines.append(f".loc {numbers.setdefault(last, len(numbers))}")
        lines.append(statement.text.partition("//")[0])
    code = _NUMBERED.sub(r"\1", "\n".join(lines))
    words = set(re.findall(r"[\w$]+", code))
    return Excerpt("\n".join([*(text for name, text in _variables(ptx).items() if name in words), code]), (*numbers,))
