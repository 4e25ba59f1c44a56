"""Every front end. Each is given every file, and returns no builds for one that is not its own."""

from __future__ import annotations

from kernelsight.frontends.api import Frontend
from kernelsight.frontends.cuda_cpp import plan as cuda_cpp
from kernelsight.frontends.cupy import plan as cupy
from kernelsight.frontends.limits import limited
from kernelsight.frontends.numba import plan as numba

SUFFIXES = (".py", *cuda_cpp.SUFFIXES)
FRONTENDS: tuple[Frontend, ...] = (limited((numba.plan, cupy.plan, cuda_cpp.plan), SUFFIXES),)
