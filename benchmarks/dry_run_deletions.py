"""Deletes each barrier and each bounds guard in turn from correct kernels, and says who notices.

    python benchmarks/dry_run_deletions.py [--arch sm_90] [--sanitizer]

With `--sanitizer`, which needs a GPU, each version also runs under memcheck, racecheck and synccheck.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from kernelsight.toolchain import tools

RULES = {"out-of-bounds", "misaligned-access", "data-race", "divergent-barrier", "uninitialized-read"}
DELETIONS = {"barrier": (r"__sync(?:threads|warp)\(\);", ";"), "guard": (r"GUARD\(", "NO_GUARD(")}
HEAD = """\
#include <cstdlib>
#define GUARD(test) (test)
#define NO_GUARD(test) true
constexpr int N = 10004, W = 300, H = 210, BLOCKS = (N + 255) / 256;
template <class T> void fill(T* to, int count, T scale) {
    static T values[W * H];
    for (int i = 0; i < count; ++i) values[i] = rand() % 1000 * scale;
    cudaMemcpy(to, values, count * sizeof(T), cudaMemcpyHostToDevice);
}
"""
ARRAYS = {
    **dict.fromkeys("abc", ("float", "N", "0.001f")),
    **dict.fromkeys("mpq", ("float", "W * H", "0.001f")),
    "keys": ("int", "N", "1"),
    "bins": ("int", "64", "0"),
}


class Version(NamedTuple):
    kernel: str
    deleted: str
    """Empty for the correct kernel."""
    text: str
    launch: str


def versions() -> Iterator[Version]:
    source = Path(__file__).with_name("dry_run_kernels.cu").read_text()
    for launch, text, name in re.findall(r"^// (<<<.*?)\n(__global__ void (\w+).*?^}\n)", source, re.M | re.S):
        yield Version(name, "", text, launch)
        for kind, (pattern, new) in DELETIONS.items():
            for found in re.finditer(pattern, text):
                yield Version(name, kind, text[: found.start()] + new + text[found.end() :], launch)


def program(listed: list[Version]) -> str:
    """Its argument is the number of the version to run."""
    parts = [HEAD]
    for number, version in enumerate(listed):
        parts += [version.text.replace(version.kernel, f"k{number}", 1), f"void run{number}() {{"]
        for name in dict.fromkeys(each for each in re.findall(r"\w+", version.launch) if each in ARRAYS):
            kind, count, scale = ARRAYS[name]
            parts.append(
                f"{kind}* {name}; cudaMalloc(&{name}, {count} * sizeof({kind})); fill({name}, {count}, {scale});"
            )
        parts.append(f"k{number}{version.launch};\n}}")
    table = ", ".join(f"run{number}" for number in range(len(listed)))
    parts.append(f"void (*runs[])() = {{{table}}};")
    parts.append("int main(int, char** given) { runs[atoi(given[1])](); cudaDeviceSynchronize(); }")
    return "\n".join(parts)


def by_dry_run(path: Path, arch: str) -> set[int]:
    command = [sys.executable, "-m", "kernelsight", "check", "--no-fixes", "--arch", arch, "--format", "json", path]
    (report,) = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["files"]
    if failed := [each for each in report["kernels"] if not (each["dry_run"] or {}).get("ran")]:
        sys.exit(f"{failed[0]['name']} was not dry-run: {failed[0]['reason'] or failed[0]['dry_run']}")
    return {int(each["kernel"][1:]) for each in report["findings"] if each["rule"] in RULES}


def by_sanitizer(path: Path, arch: str, count: int) -> set[int]:
    binary = path.with_suffix("")
    subprocess.run([tools.find("nvcc"), f"-arch={arch}", "-lineinfo", "-o", binary, path], check=True)

    def complains(tool: str, number: int) -> bool:
        command = ["compute-sanitizer", f"--tool={tool}", "--print-limit=1", binary, str(number)]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        if not (summary := re.search(r"SUMMARY: (\d+)", output)):
            sys.exit(f"compute-sanitizer gave no summary:\n{output}")
        return summary[1] != "0"

    def is_faulted(number: int) -> bool:
        return any(complains(tool, number) for tool in ("memcheck", "racecheck", "synccheck"))

    with ThreadPoolExecutor(6) as pool:
        return {number for number, faulted in enumerate(pool.map(is_faulted, range(count))) if faulted}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--sanitizer", action="store_true")
    options, listed = parser.parse_args(), list(versions())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "versions.cu")
        path.write_text(program(listed))
        found = {"Dry run": by_dry_run(path, options.arch)}
        if options.sanitizer:
            found["compute-sanitizer"] = by_sanitizer(path, options.arch, len(listed))
            found["Both"] = found["Dry run"] & found["compute-sanitizer"]
    print(f"| Deleted | Versions | {' | '.join(found)} |\n{'|---' * (len(found) + 2)}|")
    for kind in ("", *DELETIONS):
        numbers = {number for number, each in enumerate(listed) if each.deleted == kind}
        counts = " | ".join(str(len(numbers & each)) for each in found.values())
        print(f"| {f'A {kind}' if kind else 'Nothing'} | {len(numbers)} | {counts} |")
    for number, version in enumerate(listed):
        if wrong := [name for name, each in found.items() if (number in each) != bool(version.deleted)]:
            what = f"a {version.deleted} is missed" if version.deleted else "the correct kernel is faulted"
            print(f"{number}: in {version.kernel}, {what} by {wrong[0]}")


if __name__ == "__main__":
    main()
