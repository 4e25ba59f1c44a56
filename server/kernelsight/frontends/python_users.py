"""Finds, by names alone, the Python files whose kernels may call the device functions of another."""

from __future__ import annotations

import re
from collections.abc import Collection

from kernelsight.frontends.api import Context
from kernelsight.launches.python.callers import files_using
from kernelsight.launches.python.project import Project
from kernelsight.model.text import Source

MAX_FILES = 24
"""That are followed, from a device function to its callers and on to theirs."""

_DECORATED = re.compile(r"^@[\w.]*(?:jit|jitable|rawkernel|device\w*)\b.*?^def\s+(\w+)", re.MULTILINE | re.DOTALL)
_WRAPPED = re.compile(r"^(\w+)\s*=\s*[\w.]*jit\(", re.MULTILINE)
_OUTER = re.compile(r"^def\s+(\w+).*\n(?:(?:[ \t)#].*|\r?)\n)*?[ \t]+@[\w.]*cuda\.jit\(\s*device", re.MULTILINE)
"""A factory of device functions."""
_KERNEL = re.compile(r"\b(?:cuda\.jit|rawkernel)\b(?!\s*\([^@]{0,400}?device\s*=\s*True)")


def _compiled_functions(source: Source) -> set[str]:
    return {name for pattern in (_DECORATED, _WRAPPED, _OUTER) for name in pattern.findall(source.text)}


def users(source: Source, context: Context, kernels: Collection[str]) -> list[Source]:
    """The nearest come first. `kernels` are the names of the file's own."""
    names = {source.path: _compiled_functions(source) - set(kernels)}
    if not names[source.path]:
        return []
    project, reached = Project(context.snapshot, source.path), [source]
    for inner in reached:
        for outer in files_using(project, inner, names[inner.path]):
            if outer.path not in names and len(reached) < MAX_FILES:
                names[outer.path] = _compiled_functions(outer)
                reached.append(outer)
    return [each for each in reached[1:] if _KERNEL.search(each.text)]
