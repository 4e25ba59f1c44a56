"""How many kernels of real Python projects get counts, with no file changed and nothing pinned or recorded.

    python benchmarks/python_projects.py [--folder DIR] [--arch sm_90] [PROJECT | CHECKOUT ...]

The packages are installed without their dependencies, and are never imported. A checkout is any folder.
Fixes are not verified. With `--folder`, they and each
project's report are kept there, and a report that is already there is used again.
"""

from __future__ import annotations

import argparse
import ast
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

PINNED = {"stumpy": "stumpy==1.14.1", "xrspatial": "xarray-spatial==0.5.3", "sigpy": "sigpy==0.1.27"}
INSTALLED = ("cupy", "cupyx")
CONSTRUCTORS = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel", "rawkernel")

Files = list[dict[str, Any]]


def locate(project: str, folder: Path) -> Path:
    if project not in (*PINNED, *INSTALLED):
        return Path(project).absolute()
    if project in INSTALLED:
        spec = importlib.util.find_spec(project)
        if spec is None or spec.origin is None:
            sys.exit("CuPy is not installed: pip install 'kernelsight[cu13]'")
        return Path(spec.origin).parent
    if not (folder / project).is_dir():
        install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", str(folder), PINNED[project]]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder / project


def check(package: Path, arch: str, kept: Path) -> Files:
    """Only Python files are given: a package's `.cu` files are parts of its kernels."""
    if not kept.exists():
        files = sorted(str(path.relative_to(package)) for path in package.rglob("*.py"))
        command = [sys.executable, "-P", "-m", "kernelsight", "check", "--arch", arch, "--format", "json"]
        command += ["--no-fixes", *files]
        finished = subprocess.run(command, cwd=package, capture_output=True, text=True, check=False)
        if not finished.stdout:
            sys.exit(f"kernelsight check failed on {package.name}:\n{finished.stderr}")
        kept.write_text(finished.stdout)
    return list(json.loads(kept.read_text())["files"])


def constructions(path: Path) -> int:
    """The places in a file that make a CuPy kernel, counted without Kernelsight."""
    calls = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call))
    return sum(ast.unparse(call.func).rpartition(".")[2] in CONSTRUCTORS for call in calls)


def by_line(file: dict[str, Any]) -> dict[int, list[dict[str, Any]]]:
    """The signatures and instantiations of one kernel count once."""
    lines = defaultdict(list)
    for kernel in file["kernels"]:
        lines[kernel["line"]].append(kernel)
    return lines


def tally(package: Path, files: Files) -> tuple[int, int, int, int, list[str]]:
    """The places, those with counts, those of them with assumed types and with assumed values, and the rest's reasons.

    A module of many kernels is one place, and each kernel without counts takes one place away.
    """
    reported = {file["path"]: by_line(file) for file in files}
    places = counted = types = values = 0
    reasons = []
    for path in sorted(package.rglob("*.py")):
        lines = reported.get(str(path.relative_to(package)), {})
        here = constructions(path) or len(lines)
        failed = [each[0] for each in lines.values() if not any(kernel["registers"] for kernel in each)]
        good = [each for each in lines.values() if any(kernel["registers"] for kernel in each)]
        name = path.relative_to(package.parent)
        places += here
        counted += min(len(good), max(0, here - len(failed)))
        types += min(here, sum(all(kernel["signature_source"] == "assumed" for kernel in each) for each in good))
        values += min(here, sum(all(kernel["value_source"] == "assumed" for kernel in each) for each in good))
        reasons += (f"{name}:{each['line']} {each['name']}: {each['reason']}" for each in failed)
        reasons += [f"{name}: no kernel is reported"] if here and not lines else []
    return places, counted, types, values, reasons


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def report(projects: Sequence[str], folder: Path, arch: str) -> None:
    rows, reasons, findings = [], [], {}
    for project in projects:
        package = locate(project, folder)
        files = check(package, arch, folder / f"{package.name}-{arch}.json")
        places, counted, types, values, why = tally(package, files)
        findings[project] = Counter(f"{each['rule']} ({each['severity']})" for f in files for each in f["findings"])
        rows.append((PINNED.get(project, project), places, counted, f"{counted / max(places, 1):.0%}", types, values))
        reasons += why
    table(("Project", "Places that make a kernel", "With counts", "Share", "Assumed types", "Assumed values"), rows)
    rules = sorted({rule for each in findings.values() for rule in each})
    table(("Finding", *projects), [(rule, *(findings[each][rule] for each in projects)) for rule in rules])
    print("Without counts:", *(f"- {each}" for each in reasons), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=f"of {', '.join([*PINNED, *INSTALLED])}")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--arch", default="sm_90")
    given = parser.parse_args()
    if unknown := {each for each in given.projects if not Path(each).is_dir()} - {*PINNED, *INSTALLED}:
        parser.error(f"no such project: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        report(given.projects or [*PINNED, *INSTALLED], folder, given.arch)


if __name__ == "__main__":
    main()
