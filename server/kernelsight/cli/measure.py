"""`kernelsight measure`."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Annotated

import typer


def measure(
    path: Annotated[Path, typer.Argument(metavar="PATH", exists=True, dir_okay=False, help="A file with kernels.")],
    kernel: Annotated[str | None, typer.Option(metavar="NAME", help="Only this kernel.")] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="LINE:COLUMN", help="Time the edits that can be asked for here, such as a narrower index."
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.001, max=86400, help="Stop a launch that takes longer.")
    ] = 10.0,
    python: Annotated[str | None, typer.Option(help="The interpreter whose numba and CuPy are used.")] = None,
    flag: Annotated[
        list[str] | None, typer.Option(help="A flag for CUDA C++, as in --flag=-Iinclude. May repeat.")
    ] = None,
) -> None:
    """Time each verified fix against the original on the GPU, and compare their outputs.

    A kernel with no fix is timed alone. Exits 0 if all was measured, and otherwise 2.
    """
    from kernelsight.cli.measuring import run

    raise typer.Exit(asyncio.run(run(path, kernel, at, timeout, {"python": python, "flags": flag})))


def register(app: typer.Typer) -> None:
    app.command()(measure)
