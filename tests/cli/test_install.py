"""The package runs when it is installed outside the checkout. The compilers are borrowed from this environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **more):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, **more).stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_checks_an_example_from_where_it_is_installed(tmp_path, way):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(ROOT / "server", copy / "server", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    if way == "git":
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "copy"],
        ):
            run("git", *step, cwd=copy)
        package = f"git+{copy.as_uri()}"
    else:
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", copy)
        package = next((tmp_path / "dist").glob("*.whl"))
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        package,
    )
    shutil.rmtree(copy)

    outside = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")},
    }
    assert str(site) in run(sys.executable, "-c", "import kernelsight; print(kernelsight.__file__)", **outside)
    report = run(
        site / "bin" / "kernelsight", "check", ROOT / "examples" / "cupy_block_sum.py", "--format", "json", **outside
    )
    assert json.loads(report)["files"][0]["kernels"][0]["registers"]
