"""Runs a whole GPU program without a GPU, so that a test can compare what it prints before and after an edit.

CUDA C++, in a file or in a CuPy string, goes through g++, one thread after another: it has no barriers. numba runs in
its simulator, or with `typed` on its CPU target, which types integers and floats as the GPU's compiler does.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from support.on_cpu.gxx import build

ASSERTED = "a failed assertion"
FAILED = "failed: "
"""Starts the output of a run that ended in any other error."""


def _output(status, printed, errors):
    if re.search(r"^AssertionError|Assertion .* failed", errors, re.MULTILINE):
        return ASSERTED
    return f"{FAILED}{errors.strip()[-300:] or status}" if status else printed.strip()


def _cpp(main, runs):
    program = main.with_suffix(".run")
    if errors := build(main.read_text(encoding="utf-8-sig"), program, main.parent):
        return [FAILED + errors] * len(runs)
    ended = (subprocess.run([program, *run], capture_output=True, text=True, timeout=60, check=False) for run in runs)
    return [_output(each.returncode, each.stdout, each.stderr) for each in ended]


def _python(requests, typed):
    environment = os.environ | {
        "NUMBA_ENABLE_CUDASIM": str(int(not typed)),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [sys.executable, "-B", "-m", "support.on_cpu.driver"]
    ended = subprocess.run(command, input=json.dumps(requests), env=environment, stdout=-1, text=True, check=True)
    return [_output(*each) for each in json.loads(ended.stdout)]


def outputs_of_each(programs, typed=False):
    """`outputs` for a mapping from main files to their runs. Python's libraries are imported once for all of them."""
    programs = {main: [list(map(str, run)) for run in runs] for main, runs in programs.items()}
    requests = [(str(main), run) for main, runs in programs.items() if main.suffix == ".py" for run in runs]
    printed = iter(_python(requests, typed) if requests else ())
    return {
        main: [next(printed) for _ in runs] if main.suffix == ".py" else _cpp(main, runs)
        for main, runs in programs.items()
    }


def outputs(main, runs=((),), typed=False):
    """What a `.py` or `.cu` program prints with each list of arguments: or else ASSERTED, or FAILED and the error."""
    return outputs_of_each({main: runs}, typed)[main]
