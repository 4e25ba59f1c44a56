"""How many kernels in the notebooks and Python files of any checkout get counts, with nothing pinned or recorded.

    python benchmarks/other_places.py [--arch sm_90] PATH...

A kernel is one name at one place, and has counts if any of its signatures does. Fixes are not verified.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from python_projects import Files, table

Entry = dict[str, Any]


def check(path: Path, arch: str) -> Files:
    folder = path if path.is_dir() else path.parent
    found = [*path.rglob("*.py"), *path.rglob("*.ipynb")] if path.is_dir() else [path]
    command = [sys.executable, "-P", "-m", "kernelsight", "check", "--arch", arch, "--format", "json", "--no-fixes"]
    command += sorted(str(each.relative_to(folder)) for each in found)
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if not finished.stdout:
        sys.exit(f"kernelsight check failed on {path}:\n{finished.stderr}")
    return list(json.loads(finished.stdout)["files"])


def place(file: Entry, entry: Entry) -> str:
    return ":".join(str(each) for each in (file["path"], entry.get("cell"), entry["line"]) if each)


def report(path: Path, arch: str) -> tuple[object, ...]:
    """Prints the errors, the warnings and the kernels without counts, and returns a row of the table."""
    kernels: dict[str, list[Entry]] = defaultdict(list)
    for file in check(path, arch):
        for kernel in file["kernels"]:
            kernels[f"{place(file, kernel)} {kernel['name']}"].append(kernel)
        for each in (each for each in file["findings"] if each["severity"] in ("error", "warning")):
            print(f"{place(file, each)} {each['severity']} {each['rule']}: {each['message']}")
    counted = {name: own for name, own in kernels.items() if any(each["registers"] for each in own)}
    for name in (name for name in kernels if name not in counted):
        print(f"{name} has no counts: {kernels[name][0]['reason']}", flush=True)
    assumed = sum(all(each["signature_source"] == "assumed" for each in own) for own in counted.values())
    return path.name, len(kernels), len(counted), assumed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--arch", default="sm_90")
    given = parser.parse_args()
    rows = [report(path, given.arch) for path in given.paths]
    table(("Project", "Kernels", "With counts", "Of those, with assumed types"), rows)


if __name__ == "__main__":
    main()
