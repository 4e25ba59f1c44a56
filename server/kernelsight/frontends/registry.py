"""Every front end. Each is given every file, and returns no builds for one that is not its own."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from kernelsight.frontends.api import AloneCompiler, Build, Companions, Configuration, Context, Frontend, Users
from kernelsight.frontends.cuda_cpp import cells as cuda_cells
from kernelsight.frontends.cuda_cpp import plan as cuda_cpp
from kernelsight.frontends.cuda_cpp import site_headers
from kernelsight.frontends.cuda_cpp.alone import compile_alone
from kernelsight.frontends.isolation import isolated
from kernelsight.frontends.limits import limited
from kernelsight.frontends.notebooks import with_notebooks
from kernelsight.model.text import Source


def _python(source: Source, context: Context) -> Sequence[Build]:
    """These are imported only for a file that needs them, as that is a third of a command's start."""
    if not source.holds_python:
        return []
    from kernelsight.frontends.cuda_core import plan as cuda_core
    from kernelsight.frontends.cupy import plan as cupy
    from kernelsight.frontends.numba import plan as numba
    from kernelsight.frontends.pycuda import plan as pycuda
    from kernelsight.frontends.python_host import plan_python
    from kernelsight.frontends.torch_inline import plan as torch_inline
    from kernelsight.frontends.ufuncs import plan as ufuncs
    from kernelsight.frontends.unread import plan as unread

    libraries = (numba, ufuncs, cupy, pycuda, cuda_core, torch_inline)
    builds = plan_python([each.FRONTEND for each in libraries], source, context)
    return [*builds, *isolated(source, lambda: unread.plan(source, context))]


def _python_users(source: Source, context: Context, kernels: Collection[str]) -> Sequence[Source]:
    if source.path.suffix != ".py":  # nothing imports a notebook
        return []
    from kernelsight.frontends.python_users import users

    return users(source, context, kernels)


SUFFIXES = (".py", ".ipynb", *cuda_cpp.SUFFIXES)
FRONTENDS: tuple[Frontend, ...] = (with_notebooks(limited((_python, cuda_cpp.plan, cuda_cells.plan), SUFFIXES)),)
COMPANIONS: tuple[Companions, ...] = (cuda_cpp.kernel_headers,)
USERS: tuple[Users, ...] = (_python_users,)
"""A C++ header needs none, as its own plan compiles the files that include it."""
CONFIGURATIONS: tuple[Configuration, ...] = (cuda_cpp.configuration, site_headers.configuration)
COMPILE_ALONE: AloneCompiler = compile_alone
"""For the kernels that have a recipe."""
