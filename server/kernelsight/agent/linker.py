"""Has nvJitLink report on what it links, with those options that its version accepts."""

from __future__ import annotations

import dataclasses
from functools import cache
from typing import Any

from cuda.bindings import driver, nvjitlink

_EMPTY_KERNEL = b".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry test() { ret; }\n\0"


def _accepts(*options: str) -> bool:
    given = ["-arch=sm_80", *options]
    try:
        handle = nvjitlink.create(len(given), given)
        nvjitlink.add_data(handle, nvjitlink.InputType.PTX, _EMPTY_KERNEL, len(_EMPTY_KERNEL), "test.ptx")
        nvjitlink.complete(handle)
    except nvjitlink.nvJitLinkError:
        return False
    nvjitlink.destroy(handle)
    return True


@cache
def _reporting() -> dict[str, Any]:
    """CUDA 12.4 takes neither of these.

    With its cache, nvJitLink starts the driver where there is one, and then crashes in every fork.
    """
    uncached = ["-no-cache"] if _accepts("-no-cache") else []
    annotate = ["-annotate"] if _accepts(*uncached, "-Xptxas=-annotate") else []
    return {"ptxas_options": ["-v", *annotate], "no_cache": True if uncached else None}


def work_without_driver() -> None:
    """cuda.core 0.3 asks for the driver's version before it links with nvJitLink, which needs no driver."""
    major, minor = nvjitlink.version()
    driver.cuDriverGetVersion = lambda: (driver.CUresult.CUDA_SUCCESS, 1000 * major + 10 * minor)


def verbose(options: Any, **changes: Any) -> Any:
    """cuda.core's `LinkerOptions`, with ptxas's log and its marks of spills."""
    return dataclasses.replace(options, **_reporting(), **changes)
