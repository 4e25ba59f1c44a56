"""Watches numba's type inference, to learn each expression's type and where an error arose.

numba's locations have no column, so each is given the position of the bytecode instruction that made it.
"""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

from .messages import Position
from .signatures import spell

_PADDING = 2  # numba puts a NOP before the first instruction


@cache
def _positions(code: CodeType) -> list[Any]:
    return list(code.co_positions())


def position_of(location: Any) -> Position | None:
    found: Position | None = getattr(location, "kernelsight_position", None)
    return found


def _node_position(node: Any, file: str) -> Position:
    return file, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class Inferred:
    """The types in one function, compiled for one signature."""

    def __init__(self, state: Any) -> None:
        self.file: str = state.func_id.code.co_filename
        self.key = self.file, tuple(state.args)
        self.callees: list[tuple[str, tuple[Any, ...]]] = []
        self._results: dict[Position, Any] = {}
        self._variables: dict[tuple[Position, str], Any] = {}
        self._parameters = dict(zip(state.func_ir.arg_names, state.args, strict=False))
        for block in state.func_ir.blocks.values():
            for statement in block.body:
                self._note(statement, state.typemap, state.calltypes)

    def _note(self, statement: Any, typemap: Any, calltypes: Any) -> None:
        target = statement.target if type(statement).__name__ == "Assign" else None
        value: Any = statement.value if target else None
        operation = getattr(value, "op", None)
        call = calltypes.get(value) if operation else None
        if operation == "call" and (callee := getattr(typemap[value.func.name], "dispatcher", None)) and call:
            self.callees.append((callee.py_func.__code__.co_filename, tuple(call.args)))
        computed = target and type(value).__name__ != "Var"
        position = (computed and position_of(value.loc)) or position_of(statement.loc)
        if position is None or operation in ("phi", "cast", "null"):
            return
        for variable in statement.list_vars():
            if variable is not target:
                self._variables.setdefault((position, variable.name.partition(".")[0]), typemap.get(variable.name))
        if target is None:
            return
        # The first statement at a position is the expression; later ones test it, unpack it or return.
        if computed and str(typemap.get(target.name)) != "none":
            self._results.setdefault(position, call.return_type if call else typemap.get(target.name))
        if named := position_of(target.loc):
            self._variables[named, "=" + target.name.partition(".")[0]] = typemap.get(target.name)

    def types(self, node: Any, file: str, around: tuple[Position, ...] = ()) -> Iterator[tuple[Position, Any]]:
        if isinstance(node, ast.expr | ast.stmt | ast.arg):
            position = _node_position(node, file)
            around = (position, *around)
            kind = self._results.get(position) if isinstance(node, ast.expr | ast.AugAssign) else None
            if isinstance(node, ast.arg) and file == self.file:
                kind = self._parameters.get(node.arg)
            elif isinstance(node, ast.Name):
                # Reading a local leaves no statement of its own, so its type is found where it is used.
                name = "=" + node.id if isinstance(node.ctx, ast.Store) else node.id
                kind = kind or next(filter(None, (self._variables.get((place, name)) for place in around)), None)
            if kind is not None:
                yield position, kind
        for child in ast.iter_child_nodes(node):
            copied = isinstance(node, ast.Assign) and child is node.value  # `a = b` is one statement, at `a`
            targets = tuple(_node_position(target, file) for target in node.targets) if copied else ()
            yield from self.types(child, file, targets + around)


class Observer:
    """Its methods wrap numba's own; each is given the original first."""

    def __init__(self) -> None:
        self.reset({})

    def reset(self, sources: dict[str, str]) -> None:
        """Watch only functions from these files."""
        self._sources = sources
        self._inferred: list[Inferred] = []
        self.failures: list[tuple[Position, BaseException]] = []
        """In the order raised, so a callee's comes before that of its call."""

    def mark_position(self, original: Any, interpreter: Any, instruction: Any, keywords: Any) -> Any:
        code = interpreter.func_id.code
        if code.co_filename in self._sources:
            line, end_line, column, end_column = _positions(code)[max(0, instruction.offset - _PADDING) // 2]
            if column is not None:
                interpreter.loc = copy.copy(interpreter.loc)
                interpreter.loc.kernelsight_position = (code.co_filename, line, column, end_line, end_column)
        return original(interpreter, instruction, keywords)

    def note_failure(self, original: Any, constraint: Any, inference: Any) -> Any:
        try:
            return original(constraint, inference)
        except Exception as error:
            if (position := position_of(constraint.loc)) and type(error).__name__ != "ForceLiteralArg":
                self.failures.append((position, error))
            raise

    def note_types(self, original: Any, compiler_pass: Any, state: Any) -> Any:
        known = len(self.failures)
        result = original(compiler_pass, state)
        del self.failures[known:]  # inference recovered from these
        if state.func_id.code.co_filename in self._sources:
            self._inferred.append(Inferred(state))
        return result

    def types(self) -> list[tuple[Position, list[str]]]:
        """Of the kernel and what it calls. Callees are also compiled for types that inference later gives up."""
        by_key = {each.key: each for each in self._inferred}
        used = self._inferred[-1:]
        for each in used:
            used += (by_key[key] for key in dict.fromkeys(each.callees) if key in by_key and by_key[key] not in used)
        found: dict[Position, dict[str, None]] = defaultdict(dict)
        for file, source in self._sources.items():
            tree = ast.parse(source)
            # An inlined function has no inference of its own: its statements stand in its callers.
            for each in [each for each in used if each.file == file] or used:
                for position, kind in each.types(tree, file):
                    found[position][spell(kind)] = None
        return [(position, list(kinds)) for position, kinds in found.items()]
