"""Every front end. Each is given every file, and returns no builds for one that is not its own."""

from __future__ import annotations

from functools import partial

from kernelsight.frontends.api import Companions, Frontend
from kernelsight.frontends.cuda_cpp import plan as cuda_cpp
from kernelsight.frontends.cupy import plan as cupy
from kernelsight.frontends.limits import limited
from kernelsight.frontends.numba import plan as numba
from kernelsight.frontends.python_host import plan_python

SUFFIXES = (".py", *cuda_cpp.SUFFIXES)
_PYTHON = (numba.FRONTEND, cupy.FRONTEND)
FRONTENDS: tuple[Frontend, ...] = (limited((partial(plan_python, _PYTHON), cuda_cpp.plan), SUFFIXES),)
COMPANIONS: tuple[Companions, ...] = (cuda_cpp.kernel_headers,)
