"""Every front end. Each is given every file, and returns no builds for one that is not its own."""

from __future__ import annotations

from collections.abc import Sequence

from kernelsight.frontends.api import AloneCompiler, Build, Companions, Configuration, Context, Frontend
from kernelsight.frontends.cuda_cpp import cells as cuda_cells
from kernelsight.frontends.cuda_cpp import plan as cuda_cpp
from kernelsight.frontends.cuda_cpp.alone import compile_alone
from kernelsight.frontends.limits import limited
from kernelsight.frontends.notebooks import with_notebooks
from kernelsight.model.text import Source


def _python(source: Source, context: Context) -> Sequence[Build]:
    """These are imported only for a file that needs them, as that is a third of a command's start."""
    if source.path.suffix != ".py" and not source.is_notebook:
        return []
    from kernelsight.frontends.cupy import plan as cupy
    from kernelsight.frontends.numba import plan as numba
    from kernelsight.frontends.python_host import plan_python

    return plan_python((numba.FRONTEND, cupy.FRONTEND), source, context)


SUFFIXES = (".py", ".ipynb", *cuda_cpp.SUFFIXES)
FRONTENDS: tuple[Frontend, ...] = (with_notebooks(limited((_python, cuda_cpp.plan, cuda_cells.plan), SUFFIXES)),)
COMPANIONS: tuple[Companions, ...] = (cuda_cpp.kernel_headers,)
CONFIGURATIONS: tuple[Configuration, ...] = (cuda_cpp.configuration,)
COMPILE_ALONE: AloneCompiler = compile_alone
"""For the kernels that have a recipe."""
