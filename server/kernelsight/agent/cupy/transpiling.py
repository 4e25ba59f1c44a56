"""Runs the transpiler of `cupyx.jit`, and notes its types, its lines and where it fails.

The transpiler makes any call whose arguments are constants, so such calls are checked here first.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import json
import math
from collections import defaultdict
from functools import partial, reduce
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy

from ..messages import Position
from ..messages.cupy import OPEN, Details, JitFunction, TranspileRequest
from . import hooks
from .generating import operand

_ROOTS = ("cupyx.jit", "cupyx.scipy.special", "cupy", "numpy", "math", "builtins")
_PURE = [*(getattr(builtins, name) for name in "abs bool complex divmod float int pow round".split())]
_PURE += [numpy.dtype, numpy.finfo, numpy.iinfo, *filter(callable, vars(math).values())]


class RefusedError(Exception):
    pass


def _library(name: str) -> Any:
    root = next((each for each in _ROOTS if f"{name}.".startswith(f"{each}.")), None)
    if root is None or "._" in name:
        raise RefusedError(f"it would take `{name}`")
    return reduce(getattr, name.split(".")[root.count(".") + 1 :], importlib.import_module(root))


def _is_pure(callee: Any) -> bool:
    number = isinstance(callee, type) and issubclass(callee, numpy.number | numpy.bool_)
    return number or isinstance(callee, numpy.ufunc) or any(callee is each for each in _PURE)


class _Watcher:
    def __init__(self, jit: hooks.Jit) -> None:
        self._jit = jit
        self._files: dict[ast.AST, str] = {}
        self._trees: dict[FunctionType, tuple[ast.FunctionDef, str]] = {}
        self.types: dict[Position, dict[str, None]] = defaultdict(dict)
        self.chain: dict[str, Position] = {}
        """Of a failure, the innermost place in each function."""
        self.error: Exception | None = None

    def define(self, source: str, file: str) -> FunctionType:
        """A function object, made without running its definition."""
        module = ast.parse(source)
        tree = next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
        self._files |= dict.fromkeys(ast.walk(tree), file)
        constants = compile(module, file, "exec", dont_inherit=True).co_consts
        code = next(each for each in constants if isinstance(each, CodeType) and each.co_name == tree.name)
        function = FunctionType(code, {"__builtins__": builtins})
        self._trees[function] = tree, source
        return function

    def _position(self, node: Any) -> Position:
        return self._files[node], node.lineno, node.col_offset, node.end_lineno, node.end_col_offset

    def _note(self, node: ast.AST, value: Any) -> None:
        if isinstance(value, self._jit.data) and not self._jit.translates(value):
            self.types[self._position(node)][self._jit.spell(value.ctype)] = None

    def _failed(self, node: ast.AST, error: Exception) -> None:
        self.error = self.error or error
        self.chain.setdefault(self._files[node], self._position(node))

    def parse(self, _original: Any, function: FunctionType) -> tuple[ast.FunctionDef, str]:
        return self._trees[function]

    def function(self, original: Any, tree: ast.FunctionDef, *arguments: Any) -> tuple[str, Any]:
        code, environment = original(tree, *arguments)
        for each in tree.args.args:
            self._note(each, environment.params[each.arg])
        return f"{OPEN}{json.dumps(self._position(tree))}\n{code}\n{OPEN}", environment

    def statement(self, original: Any, node: ast.stmt, top: bool, environment: Any) -> list[Any]:
        try:
            code = original(node, top, environment)
        except Exception as error:
            self._failed(node, error)
            raise
        targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.For) else []
        for name in (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)):
            self._note(name, environment[name.id])
        return [OPEN + json.dumps(self._position(node)), *code]

    def _check(self, original: Any, node: ast.expr, environment: Any) -> None:
        if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            raise RefusedError(f"it would take the private attribute `{node.attr}`")
        if isinstance(node, ast.Call) and isinstance(callee := original(node.func, environment), self._jit.constant):
            if self._jit.translates(callee.obj) or _is_pure(callee.obj):
                return
            given = (original(each, environment) for each in (*node.args, *(each.value for each in node.keywords)))
            if all(isinstance(each, self._jit.constant) for each in given):
                raise RefusedError(f"it would take the call `{ast.unparse(node)[:60]}`")

    def expression(self, original: Any, node: ast.expr | None, environment: Any) -> Any:
        if node is None:
            return original(node, environment)
        try:
            self._check(partial(self.expression, original), node, environment)
            value = original(node, environment)
        except Exception as error:
            self._failed(node, error)
            raise
        is_number = isinstance(value, self._jit.constant) and isinstance(value.obj, int | float | numpy.number)
        with contextlib.suppress(Exception):  # one that no type holds may still be folded away
            self._note(node, self._jit.data.init(value, environment) if is_number else value)
        return value


def _value(kind: str, given: Any, kernels: list[Any]) -> Any:
    if kind == "function":
        return kernels[given]
    if kind == "library":
        return _library(given)
    if kind == "data":
        return eval(given, {"__builtins__": {}, "inf": math.inf, "nan": math.nan})  # the server's `repr` of plain data
    dtype = numpy.dtype(given[0])
    return dtype if kind == "dtype" else dtype.type(_value("data", given[1], kernels))


def _bind(namespace: dict[str, Any], name: str, value: Any) -> None:
    *owners, last = name.split(".")
    for owner in owners:
        namespace = vars(namespace.setdefault(owner, SimpleNamespace()))
    namespace[last] = value


def _define(given: list[JitFunction], jit: hooks.Jit, watcher: _Watcher) -> FunctionType:
    functions = [watcher.define(each["source"], str(at)) for at, each in enumerate(given)]
    kernels = [jit.kernel(f, each["mode"], each["device"]) for f, each in zip(functions, given, strict=True)]
    for function, each in zip(functions, given, strict=True):
        for name, (kind, value) in each["names"].items():
            _bind(function.__globals__, name, _value(kind, value, kernels))
    return functions[0]


def transpile(request: TranspileRequest) -> Details:
    jit, given = hooks.Jit(), request["functions"]
    watcher = _Watcher(jit)
    try:
        kernel = _define(given, jit, watcher)
    except Exception as failure:
        return Details(error=f"its definitions could not be set up ({failure})", chain=[], refused=True)
    try:
        with jit.watched(watcher):
            generated = jit.transpile(kernel, given[0]["mode"], list(map(operand, request["operands"])))
    except Exception as raised:
        error = watcher.error or raised
        message = getattr(error, "mes", None) or str(error) or "CuPy cannot translate this"
        return Details(error=message, chain=list(watcher.chain.values()), refused=isinstance(error, RefusedError))
    return Details(generated=[generated], types=[(at, list(kinds)) for at, kinds in watcher.types.items()])
