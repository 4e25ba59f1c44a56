"""The host code and the dialect of a kernel of CuPy's."""

from __future__ import annotations

from dataclasses import dataclass

from kernelsight.frontends.cupy.definitions import CUPY
from kernelsight.frontends.embedded import host
from kernelsight.frontends.embedded.definitions import Library
from kernelsight.frontends.embedded.edits import StringDialect


@dataclass(frozen=True)
class Host(host.Host):
    library: Library = CUPY
    cupy = host.Host.spelt


CupyDialect = StringDialect
