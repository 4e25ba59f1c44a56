"""Which Python compiles."""

import sysconfig
import venv
from pathlib import Path

import pytest

KERNEL = 'from numba import cuda\n@cuda.jit("(float32[:],)")\ndef k(a):\n    a[0] = 1\n'


@pytest.fixture
def environment(tmp_path_factory):
    """An empty one: its Python, and its folder of packages."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python"), next(folder.glob("lib/*/site-packages"))


def test_ours_stands_in_until_the_library_is_installed(checker, environment, monkeypatch):
    python, packages = environment
    monkeypatch.setenv("VIRTUAL_ENV", str(Path(python).parents[1]))
    kernel = checker.kernel("k.py", KERNEL)
    assert kernel.binary
    assert kernel.notes == (f"Compiled with Kernelsight's own numba-cuda, as {python} has no numba-cuda.",)

    (packages / "ours.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    (packages / "nvidia").symlink_to(Path(sysconfig.get_path("purelib"), "nvidia"))
    (packages / "numba_cuda-0.99.dist-info").mkdir()
    (packages / "numba_cuda-0.99.dist-info" / "METADATA").write_text("Name: numba-cuda\nVersion: 0.99\n")
    kernel = checker.kernel("k.py")
    assert (kernel.compiler, kernel.notes) == ("numba-cuda 0.99", ()), kernel.reason


def test_numba_cuda_beside_numpy_2_5_names_the_cure(checker, environment, monkeypatch):
    python, packages = environment
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name in ("numba_cuda", "numba", "numpy-2.5.0.dist-info"):
        (packages / name).mkdir()
    (packages / "numba" / "__init__.py").write_text("raise AttributeError(\"'numpy' has no attribute 'row_stack'\")")
    kernel = checker.kernel("k.py", KERNEL, python=python)
    (note,) = kernel.notes
    assert kernel.binary
    assert "Kernelsight's own numba-cuda" in note and "beside NumPy 2.5.0" in note
    assert note.endswith(f"{python} -m pip install 'numpy<2.5'")


def test_a_setting_that_names_no_program_is_the_reason(checker):
    kernel = checker.kernel("k.py", KERNEL, python=str(checker.folder / "python"))
    assert "the `python` setting" in kernel.reason
