"""The state of one reading of a project's host code."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from kernelsight.launches.python.calls import Calls
from kernelsight.launches.python.expressions import Evaluator
from kernelsight.launches.python.operators import Gap, has_gap
from kernelsight.launches.python.project import Project
from kernelsight.launches.python.statements import Executor
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Function,
    Module,
    Scope,
    Site,
    Symbol,
    Value,
    is_known,
    join,
    unknown,
)
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import PythonSyntaxError, parse

# Expressions that may be evaluated: in all, for a statement of a module, and for a call that leads to no kernel.
TOTAL_STEPS = 1_000_000
STATEMENT_STEPS = 200_000
HELPER_STEPS = 20_000
_HARMLESS = ("builtins.", "logging.", "numpy.testing.", "json.", "pprint.", "warnings.")


class _OutOfStepsError(Exception):
    pass


class Interpreter:
    def __init__(self, project: Project, watches: Callable[[str], bool]) -> None:
        """`watches` picks, by dotted name, the library functions that make kernels."""
        self.project, self._watches = project, watches
        self.events: list[Symbol] = []
        """Every call of a watched function, and of anything made from one, in order."""
        self.functions: dict[ast.AST, Function] = {}
        self.classes: list[Class] = []
        self.important: set[ast.AST] = set()
        """Functions that lead to kernels."""
        self.scopes: dict[Path, Scope] = {}
        self.doubt = 0
        """How many run-time conditions the code being read stands under."""
        self.losses = 0
        """How often something that outlives a branch has stopped being known."""
        self._births: dict[int, tuple[Value, int]] = {}
        self._trees: dict[Path, ast.Module] = {}
        self._resolving: set[tuple[Module, str]] = set()
        self._steps, self._limit = 0, TOTAL_STEPS
        self.evaluate = Evaluator(self)
        self.statements = Executor(self)
        self.calls = Calls(self)

    def tree(self, source: Source) -> ast.Module:
        """One tree of a file for the whole reading, whose nodes are keys. Raises PythonSyntaxError."""
        if source.path not in self._trees:
            self._trees[source.path] = parse(source)
        return self._trees[source.path]

    def spend(self) -> None:
        self._steps += 1
        if self._steps > self._limit:
            raise _OutOfStepsError

    def budget(self, node: ast.AST) -> contextlib.AbstractContextManager[None]:
        helper = isinstance(node, ast.FunctionDef) and node not in self.important
        return self.within(HELPER_STEPS if helper else STATEMENT_STEPS)

    @contextlib.contextmanager
    def within(self, allowed: int) -> Iterator[None]:
        """Give up on the block, silently, when it has used its steps."""
        outer, self._limit = self._limit, min(self._limit, self._steps + allowed)
        granted = self._limit
        try:
            yield
        except (_OutOfStepsError, RecursionError):
            pass
        finally:
            self._limit = min(outer + self._limit - granted, TOTAL_STEPS)

    @contextlib.contextmanager
    def doubting(self) -> Iterator[None]:
        self.doubt += 1
        try:
            yield
        finally:
            self.doubt -= 1

    def born(self, value: Value) -> Value:
        """Note under which conditions a mutable value was made."""
        if self.doubt:
            self._births[id(value)] = value, self.doubt
        return value

    def doubted(self, value: Value) -> bool:
        """Whether a change to a value, made now, might not happen."""
        return self.doubt > self._births.get(id(value), (None, 0))[1]

    def perhaps(self, old: Value, new: Value, site: Site) -> Value:
        """What an attribute, an item or a global holds after an assignment that might not happen."""
        joined = join(old, new, site)
        self.losses += is_known(old) and not is_known(joined)
        return joined

    def spoil(self, container: Value, site: Site) -> None:
        if has_gap(container) or not isinstance(container, list | dict | set):
            return
        self.losses += self.doubted(container)
        gap = Gap("unknown", f"line {site.span.line + 1} changes it in a way that is known only at run time", site=site)
        if isinstance(container, list):
            container.append(gap)
        elif isinstance(container, dict):
            container[gap] = None
        else:
            container.add(gap)

    def changed(self, value: Value, effect: Symbol) -> None:
        """Note what may change a library's value in place, on the value and on what it is a view of."""
        if effect.site and isinstance(value, list | dict | set):
            self.spoil(value, effect.site)
        if self.doubt and effect.site and effect.op != "store":
            effect = unknown(f"line {effect.site.span.line + 1} may change it", effect.site)
        elif self.doubt:
            effect.keywords["doubted"] = unknown("it is changed under a run-time condition", effect.site)
        while isinstance(value, Symbol) and value.op != "name":
            value.effects.append(effect)
            if value.data and value.data.shape != () and not effect.callee.endswith(".shuffle"):
                value.data = replace(value.data, bounds=None)
            value = value.parts[0] if value.op in ("item", "attribute") else None

    def is_watched(self, value: Value) -> bool:
        while isinstance(value, Symbol) and value.op in ("call", "item", "attribute"):
            value = value.parts[0]
        return isinstance(value, Symbol) and value.op == "name" and self._watches(value.name)

    def is_harmless(self, call: Symbol) -> bool:
        return self.is_watched(call) or call.callee.startswith(_HARMLESS)

    def load(self, module: Module) -> Scope | None:
        source = self.project.source(module)
        return self.read(source) if source else None

    def read(self, source: Source, name: str = "") -> Scope:
        """A module's scope after its top level. One that does not parse is empty."""
        if source.path not in self.scopes:
            scope = self.scopes[source.path] = Scope(source)
            scope.assign("__name__", name or source.path.stem)
            scope.assign("__file__", str(source.path))
            state, start = (self.doubt, self._limit), self._steps
            self.doubt, self._limit = 0, TOTAL_STEPS
            with contextlib.suppress(PythonSyntaxError):
                for statement in self.tree(source).body:
                    self._top_level(statement, scope)
            # A module's top level is not charged to whatever happens to need it first.
            self.doubt, self._limit = state[0], min(state[1] + self._steps - start, TOTAL_STEPS)
        return self.scopes[source.path]

    def _top_level(self, statement: ast.stmt, scope: Scope) -> None:
        with self.budget(ast.Pass()):
            self.statements.block([statement], scope)
            return
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                scope.assign(node.id, unknown("it takes too long to work out", Site(scope.source, node)), node)

    def member(self, module: Module, name: str) -> Value:
        """`module.name`, or MISSING."""
        found, submodule = MISSING, Module(module.location / name)
        if (module, name) not in self._resolving and (scope := self.load(module)):
            self._resolving.add((module, name))
            try:
                found = self.evaluate.lookup(name, scope)
            finally:
                self._resolving.remove((module, name))
            if isinstance(found, Symbol) and found.op == "name" and name not in scope.values and not scope.stars:
                found = MISSING  # a builtin
        guessed = found is MISSING or (isinstance(found, Symbol) and found.op == "unknown")
        return submodule if guessed and self.project.exists(submodule) else found
