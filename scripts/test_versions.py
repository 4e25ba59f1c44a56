"""Builds the oldest and the newest supported sets of tools, and tests Kernelsight with each as the user's own.

Run it with the Python of `.venv`. It needs micromamba. The sets are in tests/versions/sets.toml.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SETS = tomllib.loads((ROOT / "tests/versions/sets.toml").read_text())
MAIN_SUITE = ["tests/numba", "tests/cupy", "tests/cpp/test_cut.py", "tests/rules/test_pages.py"]
WITH_THEIR_OWN_PYTHON = ["test_interpreters", "test_mlir"]


def commands(chosen: dict[str, Any], prefix: Path, short: bool) -> list[list[Any]]:
    conda = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    steps = []
    if not (prefix / "bin/python").exists():
        steps.append([*conda, "--prefix", prefix, f"python={chosen['python']}", "pip", *chosen.get("conda", [])])
    steps.append([prefix / "bin/python", "-I", "-m", "pip", "install", "--quiet", "--no-compile", *chosen["pip"]])
    if chosen.get("spares"):
        steps.append([sys.executable, "-m", "kernelsight", "install", "--cuda", chosen["cuda"].partition(".")[0]])
    left_out = " or ".join(f"({each})" for each in (*WITH_THEIR_OWN_PYTHON, *chosen.get("differs", [])))
    tests = ["tests/versions"] if short else ["tests/versions", *MAIN_SUITE, "-k", f"not ({left_out})"]
    return [*steps, [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *tests]]


def toolkit(chosen: dict[str, Any], folder: Path) -> Path:
    """The folder that holds the set's `bin/nvcc`."""
    major = chosen["cuda"].partition(".")[0]
    if chosen.get("spares"):
        return folder / f"data/kernelsight/cuda{major}/toolkit"
    if "conda" in chosen:
        return folder / "environment"
    return folder / f"environment/lib/python{chosen['python']}/site-packages/nvidia/cu{major}"


def passes(name: str, folder: Path, short: bool) -> bool:
    prefix = folder / "environment"
    env = {key: value for key, value in os.environ.items() if key not in ("VIRTUAL_ENV", "CUDA_PATH")} | {
        "KERNELSIGHT_TEST_SET": name,
        "CONDA_PREFIX": str(prefix),
        "CUDA_HOME": str(toolkit(SETS[name], folder)),
        "XDG_DATA_HOME": str(folder / "data"),
    }
    for command in commands(SETS[name], prefix, short):
        done = subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode:
            print(f"{name}: FAILED: {' '.join(map(str, command))}\n{done.stdout}", flush=True)
            return False
    print(f"{name}: {done.stdout.splitlines()[-1]}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"some of: {', '.join(SETS)}")
    parser.add_argument("--short", action="store_true", help="only the sets and the tests that .ci/run takes")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build the sets here, and reuse them")
    given = parser.parse_args()
    if unknown := set(given.sets) - set(SETS):
        parser.error(f"there is no set {unknown.pop()}")
    names = given.sets or [name for name, each in SETS.items() if each.get("short") or not given.short]
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        folder = (given.keep or Path(temporary)).absolute()
        results = list(pool.map(lambda name: passes(name, folder / name, given.short), names))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
