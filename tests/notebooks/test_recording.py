"""`kernelsight record` on commands that execute a notebook. A launch is noted before it starts, GPU or not."""

import json
import sys

import pytest

from kernelsight.launches.recording import recorded
from kernelsight.model.snapshot import Snapshot
from support.checking import command_line
from support.notebooks import IMPORTS, Markdown, notebook

KERNEL = """
    @cuda.jit
    def scale(a):
        a[cuda.grid(1)] = twice(a[0]) / GAIN
"""
# Neither the types nor the gain can be read from the text.
CELLS = (
    Markdown("Two kernels of one name"),
    f"{IMPORTS}\nimport contextlib, json\nimport cupy as cp\nregisters = []",
    "small, large, GAIN = json.loads(open('sizes.json').read())",
    "@cuda.jit(device=True)\ndef twice(x):\n    return x + x",
    KERNEL,
    "with contextlib.suppress(Exception):\n    %time scale[2, 32](np.ones(64, small))\n"
    "    registers += scale.get_regs_per_thread().values()",
    "    %%time" + KERNEL,
    "%%capture\nwith contextlib.suppress(Exception):\n    scale[1, 64](np.ones(64, large))\n"
    "    registers += scale.get_regs_per_thread().values()",
    "%%capture\nput = cp.RawKernel('extern \"C\" __global__ void put(int n) {}', 'put')",
    "with contextlib.suppress(Exception):\n    put((1,), (96,), (np.int32(1),))\n    registers.append(put.num_regs)",
    "json.dump(registers, open('registers.json', 'w'))",
)
RUNNERS = {
    "nbconvert": ["-m", "nbconvert", "--to", "notebook", "--execute", "--inplace", "study.ipynb"],
    "papermill": ["-m", "papermill", "study.ipynb", "out.ipynb", "-p", "seed", "1"],
    "jupyter execute, through a script": ["-c", "from nbclient.cli import main; main(['study' + '.ipynb'])"],
}


def record(folder, runner):
    (folder / "pyproject.toml").touch()
    (folder / "sizes.json").write_text('["float32", "float64", 3]')
    (folder / "study.ipynb").write_bytes(notebook(*CELLS))
    (folder / "a.ipynb").write_bytes(notebook(IMPORTS, KERNEL))  # it shares a cell, and is not run
    done = command_line("record", "--", sys.executable, *RUNNERS[runner], cwd=folder)
    assert done.returncode == 0 and "kernelsight: recorded 3 kernels" in done.stderr, done.stderr
    assert not recorded(Snapshot(), folder / "a.ipynb").entries


def checked(folder, *options):
    done = command_line("check", "study.ipynb", "--no-fixes", "--format", "json", *options, cwd=folder)
    return json.loads(done.stdout)["files"][0]["kernels"]


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_launch_is_noted_for_its_notebook_and_definition(tmp_path, runner):
    record(tmp_path, runner)
    source = Snapshot().read(tmp_path / "study.ipynb")
    entries = sorted(recorded(Snapshot(), source.path).entries, key=lambda each: each.line)
    assert [(each.name, source.shown_line(each.line - 1), each.launches[0].block) for each in entries] == [
        ("scale", (1, 5), (32,)),
        ("scale", (2, 7), (64,)),
        ("put", (2, 9), (96,)),
    ]
    assert entries[0].globals["twice"].file == source.path
    if runner == "nbconvert":
        assert [(k["cell"], k["signature"], k["signature_source"]) for k in checked(tmp_path, "--arch=sm_90")[:2]] == [
            (5, "(float32[::1])", "recorded"),
            (7, "(float64[::1])", "recorded"),
        ]


@pytest.mark.gpu
def test_recorded_cells_show_the_registers_of_their_real_launches(tmp_path):
    record(tmp_path, "nbconvert")
    real = json.loads((tmp_path / "registers.json").read_text())
    assert len(real) == 3 and [each["registers"] for each in checked(tmp_path)] == real
