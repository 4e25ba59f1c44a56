"""Compiles one kernel for one signature, with the hooks of numba-cuda or of its successor."""

from __future__ import annotations

import base64
import inspect
from importlib.metadata import version
from typing import Any

from . import slices
from .inference import Observer
from .messages import Reply, Step
from .messages.numba import NumbaDetails, NumbaError, NumbaRequest
from .signatures import spell

_TEST = "def test(a, n):\n i = cuda.grid(1)\n a[i // n] *= 2.0\n"


class DispatcherCompiler:
    def __init__(self, hooks: Any, distribution: str, package: str) -> None:
        """`hooks` is a module with `install`, `set_target`, `undecided`, `argument_types` and `build`."""
        self._hooks, self._distribution, self._package = hooks, distribution, package
        self._observer = Observer()

    def _test(self, arch: str) -> Reply:
        steps = [
            Step(function=_TEST, file="/test.py", variable="f"),
            Step(statement=f"cuda = f.__globals__['cuda'] = library('{self._package}.cuda')"),
        ]
        signature = "'(float32[::1], int64)'"
        return self.handle(NumbaRequest(arch=arch, steps=steps, decorator="cuda.jit(f)", signature=signature, files=[]))

    def knows(self, arch: str) -> bool:
        return "cubin" in self._test(arch)

    def start(self) -> str:
        """Install the hooks and prove them with one compile, which also warms numba's registries."""
        name = f"{self._distribution} {version(self._distribution)}"
        try:
            self._hooks.install(self._observer)
            reply = self._test("sm_80")
        except AttributeError as error:
            raise RuntimeError(f"{name} is not supported: {error}") from error
        if "registers" not in reply.get("log", "") or not reply["details"].get("types"):
            raise RuntimeError(f"{name} failed a test compile: {reply.get('details') or reply}")
        return name

    def handle(self, request: NumbaRequest) -> Reply:
        hooks, observer = self._hooks, self._observer
        hooks.set_target(request["arch"])
        observer.reset({step["file"]: step["function"] for step in request["steps"] if "function" in step})
        details, stage = NumbaDetails(), "slice"
        try:
            variables = slices.run(request["steps"])
            stage = "signature"
            kernel = hooks.undecided(lambda: eval(request["decorator"], variables))
            signature = eval(request["signature"], variables)
            arguments = declared = hooks.argument_types(signature)
            details["signature"] = f"({', '.join(map(spell, arguments))})"
            code, given = kernel.py_func.__code__, len(arguments)
            if given != code.co_argcount and not code.co_flags & inspect.CO_VARARGS:
                raise TypeError(f"`{code.co_name}` takes {code.co_argcount} arguments, but its signature has {given}")
            stage = "compile"
            if "wrapper" in request:
                kernel, arguments = hooks.wrapped(request["wrapper"], kernel.py_func, signature, request["layout"])
                details["signature"] = f"({', '.join(map(spell, arguments))})"
            details["symbol"], cubin, ptx, log = hooks.build(kernel, arguments)
        except MemoryError:
            raise
        except Exception as error:
            if "ERROR_INVALID_INPUT" in str(error):
                return Reply(fault="nvJitLink cannot read a library that the kernel links; it may be of a newer CUDA")
            cause, chain = observer.explain(error)
            details["error"] = NumbaError(stage=stage, kind=type(cause).__name__, message=str(cause), chain=chain)
            return Reply(details=dict(details), dependencies=request["files"])
        details["types"] = observer.types(declared if "wrapper" in request else None)
        encoded = base64.b64encode(cubin).decode()
        return Reply(cubin=encoded, ptx=ptx, log=log, details=dict(details), dependencies=request["files"])
