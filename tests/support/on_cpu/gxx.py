"""Compiles CUDA C++ for the CPU."""

import re
import subprocess
import tempfile
from pathlib import Path

_SHIM = Path(__file__).with_name("serial_cuda.h")
_LAUNCH = re.compile(r"((?:::)?\w[\w:]*\s*(?:<[^;{}]*?>)?)\s*<<<(.*?)>>>", re.DOTALL)


def _serial(text):
    return _LAUNCH.sub(r"serial::launch([&](auto... given) { \1(given...); }, \2)", text)


def build(text, output, folder=None, options=()):
    """Returns the compiler's errors. The headers under `folder` may hold launches too."""
    with tempfile.TemporaryDirectory() as scratch:
        copies = Path(scratch)
        for name in ("cuda.h", "cuda_runtime.h"):
            (copies / name).touch()
        for path in folder.rglob("*") if folder else ():
            if path.suffix in (".cu", ".cuh", ".h", ".hpp"):
                copy = copies / path.relative_to(folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(_serial(path.read_text(encoding="utf-8-sig")))
        command = ["g++", "-std=c++17", "-w", "-fwrapv", "-include", _SHIM, "-I", copies, *options, "-x", "c++", "-"]
        ended = subprocess.run([*command, "-o", output], input=_serial(text), stderr=-1, text=True, check=False)
    return ended.stderr[:600] if ended.returncode else ""
