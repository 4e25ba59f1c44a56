"""Values that an integer of host code is likely to take in an ordinary run, though nothing is certain of it."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable

from kernelsight.frontends.api import TYPICAL, RefusedError
from kernelsight.frontends.hostcode import objects
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.scopes import Def, Name, Scopes

_OF_LIBRARIES = {"time.time_ns": 2**60, "time.perf_counter_ns": 2**45, "time.monotonic_ns": 2**45}
_OF_LIBRARIES |= {"time.time": 2**31 - 2**28, "builtins.hash": -(2**62), "builtins.id": 2**46}
_CONVERSIONS = ("int", "int32", "int64", "intp", "round")
_FROM_FIRST_ARGUMENT = ("range", "arange", "randint", "randrange", "integers")
_SCALING: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def _ends(values: Iterable[int]) -> set[int]:
    found = set(values)
    return {min(found), max(found)} if found else found


class Examples:
    """An input counts as a small positive number. An expression of which the text tells nothing has no example."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._found: dict[Name, set[int]] = {}

    def of(self, file: Scopes, node: ast.expr) -> set[int]:
        if isinstance(name := self._modules.meaning(file, node), Name):
            if name not in self._found:
                self._found[name] = set()
                self._found[name] = _ends(each for binding in name.bindings for each in self._bound(name, binding))
            return self._found[name]
        if isinstance(node, ast.Constant):
            return {int(node.value)} if isinstance(node.value, int | float) and abs(node.value) < 2**64 else set()
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return {-each for each in self.of(file, node.operand) or [TYPICAL]}
        if isinstance(node, ast.IfExp):
            return _ends(self.of(file, node.body) | self.of(file, node.orelse))
        if isinstance(node, ast.BinOp) and (scale := _SCALING.get(type(node.op))):
            left, right = self.of(file, node.left), self.of(file, node.right)
            return _ends(scale(a, b) for a in left or [1] for b in right or [1] if b and (left or right))
        if isinstance(node, ast.Call):
            return self._result(file, node)
        return self._option(file, node.attr) if isinstance(node, ast.Attribute) else set()

    def _result(self, file: Scopes, call: ast.Call) -> set[int]:
        if value := _OF_LIBRARIES.get(self._modules.library_name(file, call.func)):
            return {value}
        starts = called(call) in _FROM_FIRST_ARGUMENT and len(call.args) > 1
        return self.of(file, call.args[0]) if starts or (called(call) in _CONVERSIONS and call.args) else set()

    def _option(self, file: Scopes, text: str) -> set[int]:
        """The default of an option of `argparse`."""
        for call in (each for each in file.nodes if isinstance(each, ast.Call) and called(each) == "add_argument"):
            if text in (str(getattr(each, "value", "")).lstrip("-").replace("-", "_") for each in call.args):
                defaults = (each.value for each in call.keywords if each.arg == "default")
                return {
                    each for node in defaults if not isinstance(node, ast.Attribute) for each in self.of(file, node)
                }
        return set()

    def _bound(self, name: Name, binding: ast.AST) -> set[int]:
        file, parent = name.file, name.file.parents[binding]
        if value := file.assigned(binding):
            return self.of(file, value)
        if isinstance(parent, ast.For | ast.comprehension):
            items = parent.iter.elts if isinstance(parent.iter, ast.Tuple | ast.List) else [parent.iter]
            return {each for item in items for each in self.of(file, item)}
        if not isinstance(binding, ast.arg) or not isinstance(name.scope, Def):
            return set()
        try:
            calls = list(objects.calls_of(self._modules, objects.Defined(file, name.scope)))
        except RefusedError:
            return set()
        given = ((call.file, call.arguments.get(name.text)) for call in calls)
        return {each for caller, node in given if node for each in self.of(caller, node)}
