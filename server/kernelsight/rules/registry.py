"""Every rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from kernelsight.frontends.api import Subject
from kernelsight.model.findings import Finding
from kernelsight.rules import compile_error, compile_explosion, wide_index

CHECKS: dict[str, Callable[[Subject], Iterable[Finding]]] = {
    compile_explosion.NAME: compile_explosion.check,
    wide_index.NAME: wide_index.check,
}
NAMES: Sequence[str] = (compile_error.NAME, *CHECKS)
