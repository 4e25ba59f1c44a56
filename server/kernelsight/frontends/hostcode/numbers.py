"""Whether an expression of host code gives whole numbers or fractions."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Literal

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode import objects
from kernelsight.frontends.hostcode.expressions import last_name
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.syntax.python.scopes import Def, Name, Scopes

Kind = Literal["whole", "fraction", "text", "unknown", "unseen", "numpy"]
"""`unseen` is from a caller that cannot be found. `numpy` comes with another kind, where it may be NumPy's number."""

_WHOLE = ("builtins.int", "builtins.len", "math.ceil", "math.floor", "math.isqrt", "random.randint", "random.randrange")
_FRACTION = ("builtins.float", "math.sqrt", "math.exp", "math.log", "math.sin", "math.cos", "math.pi", "math.e")
_FRACTION_SOURCES = ("random.random", "random.uniform", "time.time", "time.perf_counter")
_TEXT = ("builtins.str", "builtins.input", "os.getenv", "os.environ.get", "os.environ", "sys.argv")
_SELECTING = ("builtins.min", "builtins.max", "builtins.abs")
_OF_TYPE: dict[object, Kind] = {"int": "whole", "float": "fraction", "str": "text"}


class Numbers:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._active: set[Name] = set()
        self._done: dict[Name, set[Kind]] = {}

    def _all(self, file: Scopes, nodes: Iterable[ast.expr], at: ast.AST | None = None) -> set[Kind]:
        return {kind for node in nodes for kind in self.kinds(file, node, at)}

    def kinds(self, file: Scopes, node: ast.expr, at: ast.AST | None = None) -> set[Kind]:
        """`at` is where a node that was parsed apart stands."""
        meaning = self._modules.meaning(file, node, at)
        if isinstance(meaning, Name):
            return self._variable(meaning)
        if isinstance(node, ast.Constant):
            return {_OF_TYPE.get(type(node.value).__name__, "unknown")}
        if isinstance(node, ast.UnaryOp):
            return self.kinds(file, node.operand, at)
        if isinstance(node, ast.IfExp):
            return self._all(file, (node.body, node.orelse), at)
        if isinstance(node, ast.BinOp):
            return self._operation(node.op, self.kinds(file, node.left, at), self.kinds(file, node.right, at))
        if isinstance(node, ast.Call):
            name = self._modules.library_name(file, node.func, at)
            if name in _SELECTING:
                return self._all(file, node.args, at)
            whole = name in _WHOLE or (name == "builtins.round" and len(node.args) == 1)
            fraction = name in _FRACTION or name in _FRACTION_SOURCES
            return {"whole" if whole else "fraction" if fraction else "text" if name in _TEXT else "unknown"}
        if isinstance(node, ast.Subscript) and self._modules.library_name(file, node.value, at) in _TEXT:
            return {"text"}
        if last_name(node) in ("size", "shape", "ndim") or meaning in _FRACTION:
            return {"fraction" if meaning in _FRACTION else "whole"}
        return self._attribute(file, node.attr) if isinstance(node, ast.Attribute) else {"unknown"}

    def _operation(self, op: ast.operator, left: set[Kind], right: set[Kind]) -> set[Kind]:
        kinds = left | right
        if isinstance(op, ast.Div) or {"fraction"} in (left - {"numpy"}, right - {"numpy"}):
            return kinds - {"whole"} | {"fraction"}
        return kinds | {"unknown"} if isinstance(op, ast.Pow) else kinds

    def _attribute(self, file: Scopes, text: str) -> set[Kind]:
        """An option of `argparse`, as its `type` says."""
        for call in (
            each for each in file.nodes if isinstance(each, ast.Call) and last_name(each.func) == "add_argument"
        ):
            names = (str(getattr(each, "value", "")).lstrip("-").replace("-", "_") for each in call.args)
            given = {each.arg: each.value for each in call.keywords}
            if text in names and "type" in given:
                default = self.kinds(file, given["default"]) if "default" in given else set()
                return {_OF_TYPE.get(last_name(given["type"]), "unknown"), *default}
        return {"unknown"}

    def _variable(self, name: Name) -> set[Kind]:
        if name in self._active or name in self._done:
            return self._done.get(name, set())
        self._active.add(name)
        self._done[name] = {kind for binding in name.bindings for kind in self._binding(name, binding)}
        self._active.remove(name)
        return self._done[name]

    def _items(self, file: Scopes, node: ast.expr) -> set[Kind]:
        """Of what a loop runs over."""
        name = self._modules.meaning(file, node)
        if isinstance(name, Name) and isinstance(name.assigned, ast.Tuple | ast.Call):  # a list may grow
            file, node = name.file, name.assigned
        if isinstance(node, ast.Tuple | ast.List):
            return self._all(file, node.elts)
        called = self._modules.library_name(file, node.func) if isinstance(node, ast.Call) else ""
        if called == "builtins.range":
            return {"whole"}
        if not isinstance(node, ast.Call) or any(each.arg == "dtype" for each in node.keywords):
            return {"unknown"}
        if called in ("numpy.linspace", "numpy.logspace", "numpy.geomspace"):
            return {"fraction", "numpy"}
        whole = called == "numpy.arange" and self._all(file, node.args) == {"whole"}
        return {"whole", "numpy"} if whole else {"unknown"}

    def _binding(self, name: Name, binding: ast.AST) -> set[Kind]:
        file, parent = name.file, name.file.parents[binding]
        if value := file.assigned(binding):
            return self.kinds(file, value)
        if isinstance(parent, ast.AugAssign):
            return self._operation(parent.op, set(), self.kinds(file, parent.value))
        if isinstance(parent, ast.For | ast.comprehension):
            return self._items(file, parent.iter)
        if isinstance(parent, ast.Tuple) and last_name(getattr(file.parents[parent], "value", parent)) == "shape":
            return {"whole"}
        return (
            self._parameter(name, name.scope)
            if isinstance(binding, ast.arg) and isinstance(name.scope, Def)
            else {"unknown"}
        )

    def _parameter(self, name: Name, function: Def) -> set[Kind]:
        try:
            calls = list(objects.calls_of(self._modules, objects.Defined(name.file, function)))
        except RefusedError:
            return {"unseen"}
        found: set[Kind] = set()
        for call in calls:
            default = objects.default_of(function, name.text) if call.complete else None
            if given := call.arguments.get(name.text):
                found |= self.kinds(call.file, given)
            else:
                found |= self.kinds(name.file, default) if default else {"unknown"}
        return found if calls else {"unseen"}
