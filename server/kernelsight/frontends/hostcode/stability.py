"""Whether an expression still has, at a later place, the value that it had when a kernel was made."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode.expressions import Expression, last_name
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.syntax.python.scopes import Def, Name, Scopes

_MUTATORS = frozenset("append extend insert pop popitem remove clear sort reverse update fill resize put set".split())
_WRITE_FIRST_ARGUMENT = frozenset({"shuffle", "copyto", "put", "place", "fill_diagonal"})
_OF_ARRAYS = frozenset({"size", "shape", "ndim"})
_CONSTRUCTORS = ("__init__", "__post_init__")


def _writes(node: ast.AST, value: Expression) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        if isinstance(node, ast.Attribute):
            return node.attr in value.attributes
        key = getattr(node.slice, "value", None)
        return last_name(node) in value.containers or (isinstance(key, str) and key in str(value))
    if isinstance(node, Def):  # a property gives what it likes
        return node.name in value.attributes and any("property" in last_name(each) for each in node.decorator_list)
    if not isinstance(node, ast.Call):
        return False
    called, written = last_name(node.func), [each.value for each in node.keywords if each.arg == "out"]
    if called == "setattr" and node.args[1:]:
        return bool(value.attributes) and (
            not isinstance(node.args[1], ast.Constant) or node.args[1].value in value.attributes
        )
    if called in ("print", "len"):
        return False
    if isinstance(node.func, ast.Attribute) and called in _MUTATORS:
        written.append(node.func.value)
    written += node.args[:1] if called in _WRITE_FIRST_ARGUMENT else []
    passed = (inner for each in node.args for inner in getattr(each, "elts", [each]))
    return any(last_name(each) in value.containers for each in written) or any(
        isinstance(each, ast.Name | ast.Attribute) and last_name(each) in value.indexed for each in passed
    )


@dataclass(frozen=True)
class Interval:
    """The time from one node of a file on: up to another in the same run of its scope, or else for ever."""

    modules: Modules
    file: Scopes
    since: ast.AST
    until: ast.AST | None = None
    settling: Collection[ast.AST] = ()
    """Assignments that give the expression the very value that it is to keep."""

    def _within(self, node: ast.AST) -> bool:
        """Whether a node of the same scope may run in it."""
        file, since, until = self.file, self.since, self.until
        if file.source.is_notebook and (until is None or file.span(since).cell != file.span(until).cell):
            return node is not since and since not in file.ancestors(node)  # any cell may run between two others
        loops = file.loops_around(node)
        if until is None:
            return file.precedes(since, node) or not loops.isdisjoint(file.loops_around(since))
        carrying = file.loops_around(until) - (file.loops_around(since) if file.dominates(since, until) else set())
        between = file.precedes(since, node) and file.precedes(node, until) and node not in file.ancestors(until)
        return between or not loops.isdisjoint(carrying)

    def _runs_other_code(self) -> bool:
        """Whether the user's functions may be called in it."""
        if self.until is None:
            return True
        scope, first = self.file.activation_of(self.since), self.file.statement_of(self.since)
        calls = (node for node in ast.walk(scope) if isinstance(node, ast.Call))
        return any(
            self._within(call)
            and self.file.statement_of(call) is not first
            and not self.modules.library_name(self.file, call.func)
            for call in calls
        )

    def _may_run(self, file: Scopes, node: ast.AST) -> bool:
        scope = file.activation_of(node)
        if file is not self.file:
            return self._runs_other_code()
        if scope is file.activation_of(self.since):
            return self._within(node)
        around = (each for each in file.ancestors(self.since) if file.activation_of(each) is scope)
        if (definition := next((each for each in around if each is not scope), None)) is None:
            return self._runs_other_code()
        # An outer scope waits while a function runs, but may go on before what that returns is used.
        return self.until is None and Interval(self.modules, file, definition)._within(node)

    def _rebindings(self, name: Name) -> Iterator[tuple[Scopes, ast.AST]]:
        file = name.file
        for binding in name.bindings:
            if file.scope_of(binding) is not name.scope:  # through `global` or `nonlocal`, at any call
                if self._runs_other_code() or self._may_run(file, binding):
                    yield file, binding
            elif file is self.file and (len(name.bindings) > 1 or file.loops_around(binding)):
                yield from [(file, binding)] if self._may_run(file, binding) else []
        for user, node in self.modules.mentions(name) if name.is_global else ():
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load) and self._may_run(user, node):
                yield user, node

    def _writers(self, value: Expression) -> list[Scopes]:
        """The files that may change an object or a container that a value is read from."""
        files, words = [self.file], value.attributes | value.containers
        if words and self._runs_other_code():
            files += (each for name in value.names if name.is_global for each in self.modules.holding(words, name.file))
            for word in value.attributes - _OF_ARRAYS:
                files += self.modules.matching(word, rf"\.{word}\b[^=\n()]*=(?!=)|\bdef {word}\b|\bsetattr\b")
        return list(dict.fromkeys(files)) if words else []

    def _changes(self, value: Expression) -> Iterator[tuple[Scopes, ast.AST]]:
        for name in value.names:
            yield from self._rebindings(name)
        for file in self._writers(value):
            for node in (each for each in file.nodes if _writes(each, value) and each not in self.settling):
                scope = file.activation_of(node)
                if scope is not self.file.activation_of(self.since):
                    sets_up = getattr(scope, "name", "") in _CONSTRUCTORS
                    imported = file is not self.file and scope is file.tree and any(n.file is file for n in value.names)
                    changes = not sets_up and not imported and self._may_run(file, node)
                else:
                    # In a later call of this function, the object is changed and the kernel need not be made anew.
                    again = self.until is None and scope is not file.tree and not file.dominates(self.since, node)
                    apart = again and getattr(scope, "name", "") not in _CONSTRUCTORS
                    changes = self._within(node) or (apart and file.block_of(node) is not file.block_of(self.since))
                yield from [(file, node)] if changes else []

    def keep(self, value: Expression) -> Expression:
        """Refuses a value that may change in this time."""
        for file, node in self._changes(value):
            raise RefusedError(f"{file.where(node)} may change `{value}` after the kernel has taken it")
        return value
