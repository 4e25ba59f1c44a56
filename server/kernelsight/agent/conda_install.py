"""`python conda_install.py FOLDER PACKAGE...` installs conda-forge's packages into FOLDER/prefix, without conda."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(folder: Path, wanted: list[str]) -> None:
    gateway = rattler.Gateway(cache_dir=folder / "index")
    records = await rattler.solve(["conda-forge"], wanted, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder / "prefix", cache_dir=folder / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
