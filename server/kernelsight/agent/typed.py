"""Reads the type of each expression of the user's text out of numba's typed IR.

Reading or assigning a local often leaves no statement of its own there. So a read takes the type that the variable
has in the next statement that uses it, and an assignment that of the last statement that defines it, in the order
of the bytecode.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from .messages import Position

_UNSHOWN = ("Module", "Function", "BoundFunction", "NoneType")
_OPERATIONS: dict[type[ast.AST], tuple[str, ...]] = {
    ast.Subscript: ("getitem", "static_getitem", "typed_getitem", "SetItem", "StaticSetItem"),
    ast.Name: ("Global", "FreeVar"),
    ast.Compare: ("binop",),
    ast.Call: ("call", "inlined"),
}


class Mark(NamedTuple):
    """The bytecode instruction that a location in the IR was made for."""

    position: Position
    offset: float


def mark_of(location: Any) -> Mark | None:
    found: Mark | None = getattr(location, "kernelsight_mark", None)
    return found


def _position(node: Any, file: str) -> Position:
    return file, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


class Text:
    """One function of a slice."""

    def __init__(self, file: str, source: str, code: CodeType) -> None:
        self.file = file
        self.tree = next(node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
        self._accesses: dict[tuple[object, str, bool], list[Any]] = defaultdict(list)
        for each in _instructions(code):
            # From Python 3.13 on, one instruction may name two variables.
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            for name, verb in zip(names, re.findall(r"(LOAD|STORE)_(?:FAST|DEREF)", each.opname), strict=False):
                self._accesses[each.positions and each.positions.lineno, name, verb == "STORE"].append(each)

    def offsets(self, node: ast.Name) -> list[int]:
        """Of the instructions for a local. There are two in the test of a loop."""
        found = self._accesses[node.lineno, node.id, isinstance(node.ctx, ast.Store)]
        exact = [each for each in found if each.positions.col_offset == node.col_offset]
        return [each.offset for each in exact or found[:1]]


class Typed:
    """The types in one function, compiled for one signature, and in the functions that numba inlined into it."""

    def __init__(self, state: Any) -> None:
        self.file: str = state.func_id.code.co_filename
        self.key = self.file, tuple(state.args)
        self.callees: list[tuple[str, tuple[Any, ...]]] = []
        self.files = {self.file}
        self._unify = state.typingctx.unify_types
        self._boolean = state.typingctx.resolve_value_type(True)
        self._typemap, self._calltypes = state.typemap, state.calltypes
        self._parameters = dict(zip(state.func_ir.arg_names, state.args, strict=False))
        self._results: dict[Position, list[tuple[str, Any]]] = defaultdict(list)
        self._accesses: dict[tuple[str, bool], list[tuple[Mark, str]]] = defaultdict(list)
        """The variables that are read, and those that are assigned, in each file."""
        self._passed: list[str] = []
        """The parameters of inlined functions."""
        last: Mark | None = None
        for _, block in sorted(state.func_ir.blocks.items()):
            for statement in block.body:
                last = self._note(statement, last) or last

    def _note(self, statement: Any, last: Mark | None) -> Mark | None:
        target = statement.target if type(statement).__name__ == "Assign" else None
        value: Any = statement.value if target else statement
        operation = getattr(value, "op", type(value).__name__)
        call = self._calltypes.get(value) if operation in ("call", "SetItem", "StaticSetItem") else None
        if operation == "call" and call and (callee := getattr(self._typemap[value.func.name], "dispatcher", None)):
            self.callees.append((callee.py_func.__code__.co_filename, tuple(call.args)))
        mark = (operation != "Var" and mark_of(value.loc)) or mark_of(statement.loc)
        if operation in ("phi", "null"):
            return None
        if mark is None:
            if target and operation in ("Var", "Const"):
                self._passed.append(target.name)
            if last and operation == "Var":  # an argument of an inlined call, whose callee was the last thing loaded
                self._accesses[last.position[0], False].append((last._replace(offset=math.inf), value.name))
            return None
        self.files.add(mark.position[0])
        for variable in statement.list_vars():
            self._accesses[mark.position[0], variable is target].append((mark, variable.name))
            if variable is not target and "call" in variable.name and (made := mark_of(variable.loc)):
                self._results[made.position].append(("inlined", self._typemap.get(variable.name)))
        if call:
            stored = getattr(call.args[0], "dtype", None) if call.args else None
            self._results[mark.position].append((operation, call.return_type if target else stored))
        elif target and operation not in ("Var", "cast"):
            self._results[mark.position].append((operation, self._typemap.get(target.name)))
        return mark

    def _versions(self, text: Text, name: str) -> re.Pattern[str]:
        """What numba renames a variable to, when it inlines a function and when it is assigned again."""
        if text.file == self.file:
            return re.compile(rf"{name}(?:\.\d+)*")
        return re.compile(rf"(?:\w*_)?{text.tree.name}_+v\d+_+{name}(?:[._]\d+)*")

    def _variable(self, text: Text, node: ast.Name, statement: ast.stmt) -> list[Any]:
        stored, versions = isinstance(node.ctx, ast.Store), self._versions(text, node.id)
        named = [(mark, name) for mark, name in self._accesses[text.file, stored] if versions.fullmatch(name)]
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        found: list[str] = []
        for offset in text.offsets(node):
            near = [(m.offset, name) for m, name in named if m.position[1] in lines and (m.offset > offset) != stored]
            nearest = (max if stored else min)((at for at, _ in near), default=None)
            found += (name for at, name in near if at == nearest)
        if found or not text.offsets(node):
            return [self._typemap.get(name) for name in found]
        kinds = {_unliteral(kind) for name, kind in self._typemap.items() if versions.fullmatch(name)}
        return list(kinds) if len(kinds) == 1 else []

    def _result(self, node: ast.AST, file: str) -> list[Any]:
        """The first statement at a position is the expression; later ones test it, unpack it or return."""
        wanted = _OPERATIONS.get(type(node))
        results = self._results.get(_position(node, file), [])
        fitting = [each for each in results if (each[0] in wanted if wanted else each[0] != "Global")]
        once = file == self.file or isinstance(node, ast.Call | ast.Tuple)
        return [kind for operation, kind in fitting[: 1 if once else None] if operation == fitting[0][0]]

    def _merged(self, parts: list[list[Any]]) -> list[Any]:
        with contextlib.suppress(Exception):
            return [self._unify(*(_unliteral(kind) for kinds in parts for kind in kinds))] if all(parts) else []
        return []

    def _kinds(self, text: Text, node: ast.AST, statement: ast.stmt, known: dict[ast.AST, list[Any]]) -> list[Any]:
        match node:
            case ast.arg(name) if text.file == self.file:
                return [self._parameters.get(name)] if node in text.tree.args.posonlyargs + text.tree.args.args else []
            case ast.arg(name):
                return [self._typemap.get(each) for each in self._passed if self._versions(text, name).fullmatch(each)]
            case ast.Name():
                return self._variable(text, node, statement) if text.offsets(node) else self._result(node, text.file)
            case ast.IfExp(_, body, orelse):
                return self._merged([known[body], known[orelse]])
            case ast.BoolOp(_, values):
                return self._merged([known[each] for each in values])
            case ast.UnaryOp(ast.Not(), operand):
                return [self._boolean] if known[operand] else []
            case ast.NamedExpr(_, value):
                return known[value]
            case ast.expr() | ast.AugAssign():
                return self._result(node, text.file)
        return []

    def types(self, text: Text) -> Iterator[tuple[Position, Any]]:
        known: dict[ast.AST, list[Any]] = {}
        pending: list[tuple[ast.AST, ast.stmt]] = [(text.tree, text.tree)]
        for node, statement in pending:
            pending += (
                (each, each if isinstance(each, ast.stmt) else statement) for each in ast.iter_child_nodes(node)
            )
        for node, statement in reversed(pending):
            known[node] = [kind for kind in self._kinds(text, node, statement, known) if kind is not None]
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and not known[node.value]:
                known[node.value] = known[node.targets[0]]  # an inlined call
        for node, kinds in known.items():
            yield from ((_position(node, text.file), kind) for kind in kinds if _is_shown(kind))


def _unliteral(kind: Any) -> Any:
    return getattr(kind, "literal_type", kind)


def _is_shown(kind: Any) -> bool:
    return type(kind).__name__ not in _UNSHOWN and not hasattr(kind, "dispatcher")
