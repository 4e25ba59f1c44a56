"""Runs the Python programs that standard input lists, each in a fork, and prints their statuses and outputs."""

import json
import os
import runpy
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from support.on_cpu import numpy_cupy


def _import_numba():
    import numba

    if os.environ["NUMBA_ENABLE_CUDASIM"] == "1":
        import numba.cuda
    else:
        from support.on_cpu import typed_cuda

        numba.njit(lambda: typed_cuda.grid(1))()  # the first compile loads what all the others need
        sys.modules["numba.cuda"] = numba.cuda = typed_cuda


def _as_main(main, arguments):
    signal.alarm(120)
    os.chdir(main.parent)
    sys.argv, sys.path[0] = [str(main), *arguments], str(main.parent)
    try:
        runpy.run_path(str(main), run_name="__main__")
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _run(main, arguments):
    with tempfile.TemporaryFile("w+", buffering=1) as printed, tempfile.TemporaryFile("w+", buffering=1) as errors:
        if not (child := os.fork()):
            os.dup2(printed.fileno(), 1)
            os.dup2(errors.fileno(), 2)
            status = _as_main(main, arguments)
            sys.stdout.flush()
            os._exit(status)
        status = os.waitpid(child, 0)[1]
        printed.seek(0)
        errors.seek(0)
        return status, printed.read(), errors.read()


if __name__ == "__main__":
    requests = [(Path(main), arguments) for main, arguments in json.load(sys.stdin)]
    sys.modules["cupy"] = numpy_cupy
    if any("numba" in path.read_text() for main, _ in requests for path in main.parent.rglob("*.py")):
        _import_numba()
    print(json.dumps([_run(*each) for each in requests]))
