"""`kernelsight install`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated

import typer


class Library(StrEnum):
    NUMBA = "numba"
    CUPY = "cupy"
    MLIR = "mlir"


def install(
    cuda: Annotated[int, typer.Option(min=12, max=13, help="The major version of CUDA.")],
    libraries: Annotated[list[Library] | None, typer.Argument(help="Libraries to install too.")] = None,
) -> None:
    """Install a spare nvcc and nvdisasm, for targets that your own do not know.

    They go into a folder of Kernelsight's, under NVIDIA's licence, and no environment changes. Exits 2 on a failure.
    """
    from kernelsight.model.jobs import ToolError
    from kernelsight.toolchain.spares import install_spares

    try:
        folder = install_spares(cuda, [each.value for each in libraries or ()])
    except (ToolError, OSError) as error:
        print(f"kernelsight: CUDA {cuda}'s tools were not installed: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    print(f"CUDA {cuda}'s tools are in {folder}. To remove them, delete that folder.")


def register(app: typer.Typer) -> None:
    app.command()(install)
