"""Runs a slice: the few definitions that one kernel needs, as the server cut them."""

from __future__ import annotations

import ast
import contextlib
import importlib
import io
import linecache
import types
from typing import Any

from .messages import Step


def _define(source: str, file: str) -> Any:
    """A function from its text. No decorator, default or annotation is evaluated, and its globals start empty."""
    linecache.cache[file] = (len(source), None, io.StringIO(source).readlines(), file)
    node = next(node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    module = compile(ast.Module([node], []), file, "exec", dont_inherit=True)
    code = [c for c in module.co_consts if isinstance(c, types.CodeType) and c.co_name == node.name][-1]
    return types.FunctionType(code, {"__name__": "__main__", "__builtins__": __builtins__})


def library(name: str) -> Any:
    """What `from a.b import c` gives, for `a.b.c`."""
    home, _, last = name.rpartition(".")
    with contextlib.suppress(AttributeError):
        if home:
            return getattr(library(home), last)
    return importlib.import_module(name)


def preload(name: str) -> None:
    """A kernel may reach a submodule as an attribute, because its program has imported it."""
    with contextlib.suppress(ImportError):
        library(name)


def run(steps: list[Step]) -> dict[str, Any]:
    """The slice's variables."""
    variables: dict[str, Any] = {"library": library, "preload": preload}
    for step in steps:
        if "function" in step:
            variables[step["variable"]] = _define(step["function"], step["file"])
        else:
            exec(step["statement"], variables)
    return variables
