"""A tool that is missing, unusable or does not know the target is a status with a cure, and never the code's fault."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from kernelsight.toolchain import cures, packages, programs, tools
from support.checking import command_line

ROOT = Path(__file__).parents[2]
KERNELS = {
    "n.py": 'from numba import cuda\n@cuda.jit("(float32[:],)")\ndef k(a):\n    a[0] = 1\n',
    "c.py": 'import cupy\ncupy.RawKernel(\'extern "C" __global__ void k(int* a) { *a = 1; }\', "k")\n',
    "k.cu": "__global__ void k(int* a) { *a = 1; }\n",
}


@pytest.fixture(autouse=True)
def _no_active_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


def environment(folder, *records):
    """The Python of an environment that has only the records of some packages, and its folder of packages."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for record in records:
        (folder / record if record.startswith("conda-meta") else site / f"{record}.dist-info").mkdir(parents=True)
    return str(folder / "bin" / "python"), site


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("arch", ["sm_35", "sm_99", "sm_80a"])
def test_a_target_that_nothing_knows(checker, name, arch):
    report = checker.report(name, KERNELS[name], arch=arch)
    (kernel,) = report.kernels
    assert not report.findings
    assert kernel.failure.tool_missing
    assert f"does not know {arch}" in kernel.reason and "set `arch`" in kernel.reason


@pytest.mark.parametrize(("name", "library"), [("n.py", "numba"), ("c.py", "cupy")])
def test_an_old_gpu_gets_cuda_12_beside_cuda_13_and_not_into_it(checker, name, library):
    report = checker.report(name, KERNELS[name], arch="sm_70")
    assert not report.findings
    assert report.kernels[0].reason.endswith(f"{sys.executable} -m kernelsight install --cuda 12 {library}")


def test_the_first_nvcc_that_knows_the_target_compiles(checker, monkeypatch):
    real = tools.find("nvcc")
    old = f"""case "$1" in
        --help) echo "Allowed values for this option: 'sm_70','sm_80'.";;
        --version) echo V12.1.105;;
        *) exec "{real}" "$@";;
    esac"""
    monkeypatch.setenv("CUDA_PATH", str(program(checker.folder / "old/bin/nvcc", old).parents[1]))
    assert checker.kernel("k.cu", KERNELS["k.cu"], arch="sm_80").compiler == "nvcc 12.1.105"
    kernel = checker.kernel("k.cu", arch="sm_90")
    assert kernel.binary and kernel.compiler.startswith("nvcc 13.")


async def test_ptxas_is_asked_whether_it_marks_spills(tmp_path):
    refusing = """echo "ptxas fatal   : Unknown option '-annotate'"; exit 255"""
    assert not await programs.annotates(program(tmp_path / "nvcc", refusing))
    assert await programs.annotates(tools.find("nvcc"))


def test_a_relative_folder_supplies_no_program(tmp_path, monkeypatch):
    program(tmp_path / "bin/nvcc", "")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"bin:{os.environ['PATH']}")
    assert all(each.is_absolute() for each in tools.installed("nvcc"))


@pytest.mark.parametrize("library", ["numba", "cupy", "mlir", "nvrtc"])
@pytest.mark.parametrize(
    "records",
    [
        ["cupy_cuda12x-13.6.0"],
        ["nvidia_cudnn_cu12-9.1.0"],
        ["conda-meta/cuda-version-12.6-h7480c83_3.json"],
        ["nvidia_cuda_nvrtc_cu12-12.4.127", "nvidia_cuda_nvrtc-13.0.88", "cuda_bindings-13.0.1"],
    ],
)
async def test_no_cure_puts_cuda_13_into_an_environment_of_cuda_12(tmp_path, library, records):
    python, _ = environment(tmp_path, *records)
    wanted = shlex.split(str(await cures.unusable_library(library, python, "it is broken")).partition("pip install")[2])
    assert wanted and all(re.search(r"cu12|cuda12|=12\.|numpy", each) for each in wanted), wanted


async def test_a_cure_keeps_the_release_of_cuda_and_a_cupy_that_is_no_wheel(tmp_path):
    python, _ = environment(tmp_path, "cupy-13.6.0", "nvidia_cuda_runtime_cu12-12.6.77")
    cure = str(await cures.unusable_library("cupy", python, "it is broken"))
    assert cure.endswith(f"-m ensurepip && {python} -m pip install 'cuda-toolkit[nvrtc,cudart]==12.6.*'")


async def test_an_environment_of_cuda_11_is_left_as_it_is(tmp_path):
    python, _ = environment(tmp_path, "cupy_cuda11x-13.6.0")
    assert str(await cures.unusable_library("cupy", python, "it is broken")).endswith("install --cuda 12 cupy")


async def test_an_empty_environment_gets_the_cuda_of_the_users_nvcc(tmp_path, monkeypatch):
    python, _ = environment(tmp_path / "empty")
    monkeypatch.setenv("CUDA_PATH", str(program(tmp_path / "old/bin/nvcc", "echo V12.4.131").parents[1]))
    assert "numba-cuda[cu12]" in str(await cures.unusable_library("numba", python, "it is missing"))


def test_ours_stands_in_for_a_library_that_cannot_be_imported_until_it_is_mended(checker, tmp_path_factory):
    python, site = environment(tmp_path_factory.mktemp("broken"), "cupy_cuda12x-13.6.0")
    (site / "cupy").mkdir()
    starts = checker.folder / "starts"
    (site / "cupy/__init__.py").write_text(f"open({str(starts)!r}, 'a').write('.')\nraise ImportError('no libnvrtc')")
    for value in "123":
        kernel = checker.kernel("c.py", KERNELS["c.py"].replace("= 1", f"= {value}"), python=python)
        (note,) = kernel.notes
        assert kernel.binary and not kernel.tool_failed
        assert note.startswith(f"Compiled with Kernelsight's own CuPy, not that of {python}")
        assert "no libnvrtc" in note and "cupy-cuda12x" in note
    assert starts.read_text() == "."
    (site / "nvidia_cuda_nvrtc_cu12-12.4.127.dist-info").mkdir()
    checker.kernel("c.py", python=python)
    assert starts.read_text() == ".."


def test_doctor_judges_the_target_and_the_settings_of_its_folder(tmp_path):
    (tmp_path / "kernelsight.toml").write_text('arch = "sm_35"\n')
    done = command_line("doctor", cwd=tmp_path)
    assert done.returncode == 1
    assert len(re.findall(r"^MISSING +(?:nvcc|nvdisasm|numba-cuda|CuPy) .*sm_35", done.stdout, re.MULTILINE)) == 4
    (tmp_path / "kernelsight.toml").write_text("arch = 35\n")
    done = command_line("doctor", cwd=tmp_path)
    assert done.returncode == 1 and "`arch` is 35" in done.stdout


def test_doctor_judges_the_chosen_interpreter_and_compiles_with_a_header(tmp_path):
    python, site = environment(tmp_path, "cupy_cuda12x-13.6.0")
    (site / "cupy").mkdir()
    (site / "cupy/__init__.py").write_text("raise ImportError('no libnvrtc')")
    (tmp_path / "cuda_fp16.h").write_text("#error a stray header\n")
    done = command_line("doctor", "--python", python, env=os.environ | {"NVCC_PREPEND_FLAGS": f"-I{tmp_path}"})
    assert done.returncode == 1
    assert re.search(r"^MISSING +CuPy .*no libnvrtc", done.stdout, re.MULTILINE)
    assert re.search(r"^MISSING +nvcc .*a stray header", done.stdout, re.MULTILINE)


def test_an_install_that_fails_says_so_and_leaves_no_program(tmp_path):
    env = os.environ | {"XDG_DATA_HOME": str(tmp_path), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    command = shlex.split(packages.spare_command("nvcc", 12))
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "were not installed" in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("kernelsight/*/toolkit"))


def test_the_docs_state_the_sets_that_are_tested():
    page = (ROOT / "docs/versions.md").read_text()
    for name, each in tomllib.loads((ROOT / "tests/versions/sets.toml").read_text()).items():
        cells = (f"`{name}`", *(each[key] for key in ("python", "cuda", "numba-cuda", "cupy")))
        assert f"| {' | '.join(cells)} | {', '.join(each['targets'])} |" in page
