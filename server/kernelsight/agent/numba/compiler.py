"""Compiles one kernel for one signature, along the path that its launch would take."""

from __future__ import annotations

import base64
from importlib.metadata import version

from .. import slices
from ..inference import Observer, position_of
from ..messages import Reply
from ..messages.numba import NumbaDetails, NumbaError, NumbaRequest
from ..signatures import spell
from . import hooks

_observer = Observer()
_SELF_TEST = NumbaRequest(
    arch="sm_80",
    steps=[
        {"statement": "from numba import cuda"},
        {"function": "def test(a, n):\n i = cuda.grid(1)\n a[i // n] *= 2.0\n", "file": "/test.py", "variable": "f"},
        {"statement": "f.__globals__['cuda'] = cuda"},
    ],
    decorator="cuda.jit(f)",
    signature="'(float32[::1], int64)'",
)


def start() -> str:
    """Install the hooks and prove them with one compile, which also warms numba's registries."""
    name = f"numba-cuda {version('numba-cuda')}"
    try:
        hooks.install(_observer)
        reply = handle(_SELF_TEST)
    except AttributeError as error:
        raise RuntimeError(f"{name} is not supported: {error}") from error
    if "registers" not in reply.get("log", "") or not reply["details"].get("types"):
        raise RuntimeError(f"{name} failed a test compile: {reply.get('details')}")
    return name


def _explain(error: BaseException, stage: str) -> NumbaError:
    """numba raises the first failure of the kernel's own; one inside a callee was noted before it."""
    own = position_of(getattr(error, "loc", None))
    failures = _observer.failures
    if not failures:
        return NumbaError(stage=stage, message=str(error), chain=[own] if own else [])
    firsts: dict[str, tuple[int, BaseException]] = {}
    for index, (position, cause) in enumerate(failures):
        firsts.setdefault(position[0], (index, cause))
    chain = [failures[index][0] for index, _ in firsts.values()]
    return NumbaError(stage=stage, message=str(failures[0][1]), chain=chain)


def handle(request: NumbaRequest) -> Reply:
    hooks.set_target(request["arch"])
    _observer.reset({step["file"]: step["function"] for step in request["steps"] if "function" in step})
    details, stage = NumbaDetails(), "slice"
    try:
        variables = slices.run(request["steps"])
        kernel = hooks.undecided(lambda: eval(request["decorator"], variables))
        stage = "signature"
        arguments = hooks.argument_types(eval(request["signature"], variables))
        details["signature"] = f"({', '.join(map(spell, arguments))})"
        stage = "compile"
        details["symbol"], cubin, ptx, log = hooks.build(kernel, arguments)
    except MemoryError:
        raise
    except Exception as error:
        details["error"] = _explain(error, stage)
        return Reply(details=dict(details))
    details["types"] = _observer.types()
    return Reply(cubin=base64.b64encode(cubin).decode(), ptx=ptx, log=log, details=dict(details))
