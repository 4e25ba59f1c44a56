"""Keeps one front end's exception from costing the others' kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelsight.frontends.api import Build, NoCompile
from kernelsight.model.crashes import crashed
from kernelsight.model.text import Source


def isolated(source: Source, plan: Callable[[], Sequence[Build]]) -> Sequence[Build]:
    """The builds, or else one that reports the exception."""
    try:
        builds = plan()
        for build in builds:
            _ = build.kernels  # some are read only when they are asked for
    except Exception as error:
        return [NoCompile(crashes=[crashed("finding its kernels", source.line_span(0), error)])]
    return builds
