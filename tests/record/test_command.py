"""`kernelsight record` on real programs. A launch is noted before it starts, so none of these needs a GPU."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from kernelsight.launches.recording import NAME, FunctionValue, Named, Scalar, Table, recorded
from kernelsight.model.snapshot import Snapshot
from kernelsight.recording import store
from support.checking import clean, command_line

PROGRAM = """
    import contextlib, multiprocessing, pickle
    import cupy as cp
    import numpy as np
    from numba import cuda
    import config

    TOKEN = size = "hunter2"
    WEIGHTS = np.full(4, 0.123456)

    @cuda.jit(device=True)
    def scaled(x):
        return x * config.GAIN

    def make(width, op, kind):
        @cuda.jit
        def apply(a, step):
            a[0, 0] = kind(op(a.size) * width + WEIGHTS[step])
        return apply

    def work(rows):
        kernel = make(np.int32(3), scaled, np.float32)
        for step in (1, 3, 0, 2):
            with contextlib.suppress(Exception):
                kernel[256, (8, 4)](np.full((rows, 5), 7.654321, np.float32), step)

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(rows,)) for rows in (2, 9)]
    [each.start() for each in workers], [each.join() for each in workers]
    raw = cp.RawKernel('extern "C" __global__ void put(int n) {}', "put", ("-DA=1",))
    assert pickle.loads(pickle.dumps(raw)).code == raw.code
    assert isinstance(cp._core.ElementwiseKernel("T x", "T y", "y = x"), cp.ElementwiseKernel)

    class Awkward:
        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("not today")

    for argument in (np.int32(5), Awkward()):
        with contextlib.suppress(Exception):
            raw((1,), (32,), (argument,), shared_mem=16)
    print("done")
"""


def record(folder, *command, options=(), env=None):
    return command_line("record", "--project", folder, *options, "--", *command, cwd=folder, env=env)


def test_a_program_with_factories_and_workers(tmp_path):
    (tmp_path / "config.py").write_text("GAIN = 2.5\nPASSWORD = 'hunter2'\n")
    (tmp_path / "train.py").write_text(clean(PROGRAM))
    done = record(tmp_path, sys.executable, "train.py", options=["--keep-values", "1"])
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    assert "not today" in done.stderr and "recorded 2 kernels" in done.stderr
    text = (tmp_path / NAME).read_text()
    assert not any(part in text for part in ("hunter2", "0.1234", "7.654", str(tmp_path)))

    recording = recorded(Snapshot(), tmp_path / "train.py")
    (entry,) = recording.named("numba", "make.<locals>.apply")
    assert entry.signature == "(float32[:, ::1], int64,)"
    assert entry.closure == {
        "kind": Named("numpy", "float32"),
        "op": FunctionValue(tmp_path / "train.py", "scaled", globals={"config.GAIN": 2.5}),
        "width": Scalar("int32", 3),
    }
    assert entry.globals == {"WEIGHTS": Table("float64", (4,))}
    launches = [(each.grid, each.block, each.arguments[0].shape, each.arguments[1].bounds) for each in entry.launches]
    assert launches == [((256,), (8, 4), (9, 5), (0, 3)), ((256,), (8, 4), (2, 5), (0, 3))]
    _, folder = store.kept(tmp_path / "train.py", entry.noted, entry.noted["launches"][0])
    assert np.array_equal(np.fromfile(folder / "0", np.float32), np.full(45, 7.654321, np.float32))
    (raw,) = recording.named("raw", "put")
    assert (raw.options, raw.launches[0].shared, "void put" in raw.source) == (("-DA=1",), 16, True)


def test_streams_status_and_another_sitecustomize_pass_through(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'theirs'\n")
    code = "import sys, sitecustomize as s; print(s.MARK, sys.argv[1:]); print('e', file=sys.stderr); sys.exit(7)"
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    done = record(tmp_path, sys.executable, "-c", code, "--fresh", env=env)
    assert (done.returncode, done.stdout) == (7, "theirs ['--fresh']\n")
    assert done.stderr.startswith("e\nkernelsight: nothing was recorded: no numba or CuPy kernel")
    assert not (tmp_path / NAME).exists()


@pytest.mark.parametrize(("handler", "status"), [("signal.SIG_DFL", -signal.SIGTERM), ("lambda *_: sys.exit(9)", 9)])
def test_a_signal_reaches_the_program_and_its_end_is_ours(tmp_path, handler, status):
    code = f"import signal, sys; signal.signal(15, {handler}); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-m", "kernelsight", "record", sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == status


def test_what_cannot_work_is_said(tmp_path):
    missing = record(tmp_path, "no-such-program")
    assert missing.returncode == 127 and "no-such-program: No such file" in missing.stderr
    assert "reads PYTHONPATH" in record(tmp_path, sys.executable, "-I", "-c", "").stderr
    (tmp_path / NAME).write_text('{"version": 9}')
    newer = record(tmp_path, "touch", "ran")
    assert newer.returncode == 2 and "Upgrade" in newer.stderr and not (tmp_path / "ran").exists()
