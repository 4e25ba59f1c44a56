"""Plans the kernels of a small project, and compiles nothing."""

from kernelsight.engine import analysis
from kernelsight.frontends.api import Context
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from support.checking import clean

HEAD = "import argparse, json, os\nimport numpy as np\nfrom numba import cuda\n"


def planned(folder, files):
    """The kernels of the first file. Every file gets the usual imports."""
    (folder / "pyproject.toml").write_text("")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(HEAD + clean(text))
    snapshot = Snapshot()
    context = Context(snapshot, Settings(), Target("sm_90", "setting"))
    return [
        kernel
        for build in analysis.plan(snapshot.read(folder / next(iter(files))), context)
        for kernel in build.kernels
    ]
