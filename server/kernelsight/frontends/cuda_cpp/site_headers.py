"""Headers that Python packages bring."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from kernelsight.frontends.api import Context
from kernelsight.model.text import Source

TORCH = "torch/include/ATen"
PYCUDA = "pycuda/cuda/pycuda-complex.hpp"


def installed(python: str | None, header: str) -> Path | None:
    """The folder of a header in the user's environment, or else in ours. `python` is the setting."""
    prefixes = [Path(python).parent.parent] if python else []
    prefixes += (Path(prefix) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (prefix := os.environ.get(name)))
    sites = [site for prefix in prefixes[:1] for site in sorted(prefix.glob("lib/python3*/site-packages"))]
    places = ((site / header).absolute() for site in [*sites, *map(Path, filter(None, sys.path))])
    return next((place.parent for place in places if place.exists()), None)


def configuration(source: Source, context: Context) -> object:
    """What the strings of a Python file or a notebook may be compiled with."""
    named = (each for each in (TORCH, PYCUDA) if source.holds_python and each.partition("/")[0] in source.text)
    return [installed(context.settings.python, each) for each in named]
