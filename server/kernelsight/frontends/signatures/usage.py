"""What a kernel's body, and the device functions that it calls, ask of each parameter.

Each expression is reduced to the parameters that it comes from. The order of statements is ignored.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.project import is_library
from kernelsight.launches.python.values import MISSING, Function, OneOf, Symbol, Value, library_name
from kernelsight.syntax.python.module import dotted_name, free_references, parameters

MAX_CALLS = 2000
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift)
_ARRAY_ATTRIBUTES: tuple[str, ...] = (
    "size",
    "ndim",
    "strides",
    "dtype",
    "itemsize",
    "nbytes",
    "T",
    "flat",
    "view",
    "reshape",
    "ravel",
)
_ARRAY_ATTRIBUTES += ("begin", "end")
_KEEPING = ("builtins.min", "builtins.max", "builtins.abs")
_COUNTING = ("builtins.range", "numba.prange", "cupyx.jit.range")


@dataclass
class Use:
    ndim: int = 0
    """The least that it can have."""
    integer: bool = False
    """It, or its elements, index or count something."""
    bound: bool = False
    """It is compared with an index."""
    number: bool = False
    tested: bool = False
    complex: bool = False
    random: bool = False
    """It holds the states of the random number generator."""
    fields: dict[str, Use] = field(default_factory=dict)
    length: int = 0
    """The least that it can have, by fixed subscripts and unpacking."""
    whole: bool = False
    """It is unpacked, or is all of a subscript, as a tuple can be."""
    array: bool = False
    """It is used as only an array can be."""
    items: dict[int, Use] = field(default_factory=dict)
    """Where it is unpacked, the use of each item."""
    subscript: bool = False
    """It is all of one axis's subscript."""
    walked: bool = False
    """Its first axis has a subscript that varies."""
    called: bool = False
    is_type: bool = False
    """It is the dtype of a local or shared array."""

    @property
    def is_tuple(self) -> bool:
        holds_arrays = any(each.ndim for each in self.items.values()) and not self.walked
        return holds_arrays or (self.whole and self.length > 0 and self.ndim == 1 and not self.array)


class Origin(NamedTuple):
    """A parameter after `depth` subscripts. With no parameter, an index; or a tuple of `depth` indices."""

    parameter: str
    depth: int = 0
    computed: bool = False


Origins = frozenset[Origin]
Names = defaultdict[str, Origins]
_NONE: Origins = frozenset()
_INDEX: Origins = frozenset({Origin("")})
_RESULT = "<return>"


def _function(value: Value) -> Function | None:
    """The user's function itself, or that inside a library's decorators."""
    value = value.options[0] if isinstance(value, OneOf) else value
    while isinstance(value, Symbol) and value.op in ("call", "attribute"):
        value = value.argument(0, "func_or_sig") if value.op == "call" else value.parts[0]
    return value if isinstance(value, Function) else None


def _joined(many: Iterable[Origins]) -> Origins:
    return _NONE.union(*many)


def _computed(origins: Origins) -> Origins:
    return frozenset(each._replace(computed=True) if each.parameter else Origin("") for each in origins)


def _fixed(node: ast.expr) -> int | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


class _Reader:
    def __init__(self, references: Mapping[tuple[ast.AST, str], Value], outer: ast.AST | None = None) -> None:
        """The globals of the function `outer` are followed as its parameters are."""
        self._outer = outer
        self.uses: defaultdict[str, Use] = defaultdict(Use)
        self._references = references
        self._results: dict[tuple[ast.AST, tuple[Origins, ...]], Origins] = {}
        self._stack: list[tuple[ast.FunctionDef, Names]] = []

    def function(self, node: ast.FunctionDef, arguments: tuple[Origins, ...]) -> Origins:
        if (node, arguments) not in self._results and len(self._results) < MAX_CALLS:
            self._results[node, arguments] = _NONE
            names: Names = defaultdict(frozenset, zip(parameters(node), arguments, strict=False))
            self._stack.append((node, names))
            for statement in node.body * 2:  # the second time, with what a loop carries round
                self._read(statement)
            self._results[node, arguments] = self._stack.pop()[1][_RESULT]
        return self._results.get((node, arguments), _NONE)

    def _direct(self, origins: Origins) -> list[tuple[Use, int]]:
        return [(self.uses[each.parameter], each.depth) for each in origins if each.parameter and not each.computed]

    def _mark(self, origins: Origins, quality: str) -> None:
        for each in origins:
            setattr(self.uses[each.parameter], quality, True)

    def _index(self, origins: Origins, axes: int, taken: int, array: bool = False) -> Origins:
        """Subscript `axes` axes, of which `taken` go. What is computed from a parameter stays so."""
        for use, depth in self._direct(origins):
            use.ndim, use.array = max(use.ndim, min(depth + axes, 8)), use.array or array
            use.walked |= array and not depth
        deeper = (each if each.computed else each._replace(depth=min(each.depth + taken, 8)) for each in origins)
        return frozenset(each if each.parameter else Origin("") for each in deeper)

    def _at_least(self, origins: Origins, length: int) -> None:
        for use, depth in self._direct(origins):
            use.length = max(use.length, 0 if depth else length)

    def _subscript(self, base: Origins, index: ast.expr, store: bool) -> Origins:
        if isinstance(index, ast.Constant) and isinstance(index.value, str):
            column = frozenset(each for each in base if each == Origin(each.parameter))  # as in `hits["x"][i]`
            return column | _computed(self._field(column, index.value)) | self._field(base - column, index.value)
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        found = _joined(map(self._read, parts))
        self._mark(found, "integer")
        for use, depth in self._direct(found):
            use.subscript |= not depth
        axes, fixed = len(parts), _fixed(index)
        if isinstance(index, ast.Name | ast.Call):
            tuples = [use for use, depth in self._direct(found) if depth == 0]
            for use in tuples:
                use.whole = True
            axes = max([1, *(each.depth for each in found if not each.parameter), *(use.length for use in tuples)])
        self._at_least(base, 0 if fixed is None else fixed + 1)
        slices = sum(isinstance(part, ast.Slice) for part in parts)
        return self._index(base, axes, axes - slices, array=store or fixed is None)

    def _field(self, base: Origins, name: str) -> Origins:
        records = {each.parameter for each in base if each.parameter and not each.computed and len(each.parameter) < 80}
        for record in records:
            self.uses[record].fields[name] = self.uses[f"{record}:{name}"]
        return frozenset(Origin(f"{record}:{name}") for record in records)

    def _shape_of(self, node: ast.expr, axes: int) -> bool:
        """If this is an array's shape, it has at least so many axes."""
        if isinstance(node, ast.Attribute) and node.attr == "shape":
            self._index(self._read(node.value), axes, 0, array=True)
            return True
        return False

    def _assign(self, target: ast.expr, value: ast.expr | None, origins: Origins) -> None:
        if isinstance(target, ast.Name):
            self._stack[-1][1][target.id] |= origins
        elif not isinstance(target, ast.Tuple | ast.List):
            self._read(target)
            self._mark(origins, "number")
        elif isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
            for inner, part in zip(target.elts, value.elts, strict=True):
                self._assign(inner, part, self._read(part))
        else:
            self._at_least(origins, len(target.elts))
            self._mark(frozenset(each for each in origins if not each.depth and not each.computed), "whole")
            each = _INDEX if value and self._shape_of(value, len(target.elts)) else self._index(origins, 1, 1)
            wholes = [origin.parameter for origin in origins if origin == Origin(origin.parameter or "?")]
            for at, inner in enumerate(target.elts):
                for whole in wholes:
                    self.uses[whole].items[at] = self.uses[f"{whole}[{at}]"]
                self._assign(inner, None, each | {Origin(f"{whole}[{at}]") for whole in wholes if len(whole) < 80})

    def _loop(self, target: ast.expr, iterable: ast.expr) -> None:
        name = self._callee(iterable.func) if isinstance(iterable, ast.Call) else ""
        given, targets = getattr(iterable, "args", []), getattr(target, "elts", [])
        if name == "builtins.enumerate" and given and len(targets) == 2:
            self._assign(targets[0], None, _INDEX)
            self._loop(targets[1], given[0])
        elif name == "builtins.zip":
            for inner, each in zip(targets, given, strict=False):
                self._loop(inner, each)
        else:
            self._assign(target, None, self._index(self._read(iterable), 1, 1, array=True))

    def _callee(self, node: ast.expr) -> str:
        return library_name(self._references.get((self._stack[-1][0], dotted_name(node))))

    def _call(self, node: ast.Call) -> Origins:
        name, given = self._callee(node.func), [self._read(each) for each in node.args]
        last, keywords = name.rpartition(".")[2], {each.arg: self._read(each.value) for each in node.keywords}
        callee = self._read(node.func)
        self._mark(callee if dotted_name(node.func) else _NONE, "called")
        function = _function(self._references.get((self._stack[-1][0], dotted_name(node.func))))
        if function and isinstance(function.node, ast.FunctionDef):
            named = (keywords.get(each, _NONE) for each in parameters(function.node)[len(given) :])
            return self.function(function.node, (*given, *named))
        if last in ("grid", "gridsize") and given:
            return frozenset({Origin("", _fixed(node.args[0]) or 1)})
        if name.endswith((".local.array", ".shared.array")):
            self._mark(keywords.get("shape", _joined(given[:1])), "integer")
            self._mark(keywords.get("dtype", _joined(given[1:2])), "is_type")
            return _NONE
        if last.startswith("xoroshiro128p") and given:
            self._mark(self._index(given[0], 1, 1, array=True), "random")
            self._mark(_joined(given[1:]), "integer")
        elif (".atomic." in name or last.startswith("atomic_")) and len(given) > 2:
            element = self._subscript(given[0], ast.Constant(0) if last == "compare_and_swap" else node.args[1], True)
            if last.removeprefix("atomic_").rstrip("_") in (
                "and",
                "or",
                "xor",
                "inc",
                "dec",
                "exch",
                "cas",
                "compare_and_swap",
            ):
                self._mark(element | _joined(given[1:]), "integer")
            return _computed(element)
        elif name == "builtins.len" and given:
            self._index(given[0], 1, 0)
        elif name in _COUNTING or last in ("popc", "clz", "ffs", "brev"):
            self._mark(_joined(given), "integer")
        else:
            self._mark(_joined(given), "complex" if name.startswith("cmath.") and last[:2] != "is" else "number")
            return _computed(_joined(given)) if name in _KEEPING else _INDEX if name == "builtins.int" else _NONE
        return _NONE if last.startswith("xoroshiro128p") else _INDEX

    def _attribute(self, node: ast.Attribute) -> Origins:
        if self._callee(node).rpartition(".")[0].endswith(("threadIdx", "blockIdx", "blockDim", "gridDim")):
            return _INDEX
        base = self._read(node.value)
        if node.attr == "shape" or node.attr in _ARRAY_ATTRIBUTES:
            self._index(base, 1, 0, array=True)
            return base if node.attr == "T" else _INDEX if node.attr in ("shape", "size") else _NONE
        if node.attr in ("real", "imag", "conjugate"):
            self._mark(frozenset(each for each in base if not each.computed), "complex")
            return _NONE
        return self._field(base, node.attr)

    def _compare(self, node: ast.Compare) -> None:
        sides = [self._read(each) for each in (node.left, *node.comparators)]
        self._mark(_joined(sides), "number")
        if any(map(self._is_index, sides)):
            self._mark(_joined(sides), "bound")

    def _is_index(self, origins: Origins) -> bool:
        """Whether a value is computed from a thread's index and integers alone."""
        factors = [each for each in origins if each.parameter]
        return len(factors) < len(origins) and all(self.uses[each.parameter].integer for each in factors)

    def _global(self, node: ast.AST) -> str:
        """The name of a global that is followed, or else the empty string."""
        key = self._stack[-1][0], dotted_name(node)
        if key[0] is not self._outer or key not in self._references:
            return ""
        is_member = isinstance(node, ast.Attribute) and node.attr in (*_ARRAY_ATTRIBUTES, "shape", "real", "imag")
        return "" if is_member or is_library(library_name(self._references[key]) or "?") else key[1]

    def _read(self, node: ast.AST) -> Origins:
        if self._outer and (name := self._global(node)):
            return frozenset({Origin(name)})
        match node:
            case ast.Name():
                return self._stack[-1][1][node.id]
            case ast.Subscript():
                if self._shape_of(node.value, (_fixed(node.slice) or 0) + 1):
                    return _INDEX
                return self._subscript(self._read(node.value), node.slice, isinstance(node.ctx, ast.Store))
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                both = self._read(left) | self._read(right)
                self._mark(both, "integer" if isinstance(op, _BITWISE) else "number")
                result = _NONE if isinstance(op, ast.Div) else _computed(both)
                if isinstance(node, ast.AugAssign):
                    self._assign(left, None, result)
                return result
            case ast.Tuple():
                return _computed(_joined(map(self._read, node.elts))) | {Origin("", len(node.elts))}
            case ast.Compare():
                self._compare(node)
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value, self._read(value))
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, value, self._read(value))
            case ast.Return(ast.expr() as value):
                self._stack[-1][1][_RESULT] |= self._read(value)
            case ast.For():
                self._loop(node.target, node.iter)
                for statement in (*node.body, *node.orelse):
                    self._read(statement)
            case _:
                found = {child: self._read(child) for child in ast.iter_child_nodes(node)}
                self._mark(found.pop(getattr(node, "test", node), _NONE), "tested")
                return _joined(found.values()) if isinstance(node, ast.expr) else _NONE
        return _NONE


def uses(kernel: ast.FunctionDef, references: Mapping[tuple[ast.AST, str], Value]) -> list[Use]:
    """For each parameter. `references` says what the global names in each function stand for."""
    reader = _Reader(references)
    reader.function(kernel, tuple(frozenset({Origin(name)}) for name in parameters(kernel)))
    return [reader.uses[name] for name in parameters(kernel)]


def global_uses(function: ast.FunctionDef, references: Mapping[tuple[ast.AST, str], Value]) -> Mapping[str, Use]:
    """The same for each dotted name that a function takes from outside it."""
    reader = _Reader(references, function)
    reader.function(function, tuple(frozenset({Origin(name)}) for name in parameters(function)))
    return reader.uses


def references_of(run: Interpreter, function: Function) -> dict[tuple[ast.AST, str], Value]:
    """What the global names stand for in a function and in those that it calls, where no slice has been cut."""
    found: dict[tuple[ast.AST, str], Value] = {}
    functions = [function]
    for user in functions:
        for dotted in free_references(user.node) if isinstance(user.node, ast.FunctionDef) else ():
            name, *attributes = dotted.split(".")
            value = found[user.node, name] = run.evaluate.lookup(name, user.scope)
            for attribute in attributes if value is not MISSING else ():
                name = f"{name}.{attribute}"
                value = found[user.node, name] = run.evaluate.attribute(value, attribute, None)
            if (called := _function(value)) and all(called.node is not each.node for each in functions):
                functions.append(called)
    return found
