"""The state of one reading of a project's host code.

Host code is read twice. The first reading takes the likeliest way wherever it cannot follow the program, so that
kernels get their types. The second, wary one forgets instead. What both say is certain.
"""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from kernelsight.launches.python import cell_order
from kernelsight.launches.python.budget import (
    CALLING_STATEMENT_STEPS,
    HELPER_STEPS,
    QUICK_STEPS,
    STATEMENT_STEPS,
    Budget,
)
from kernelsight.launches.python.calls import Calls
from kernelsight.launches.python.certainty import facts_of, with_any_arguments
from kernelsight.launches.python.conditions import Condition, Conditions
from kernelsight.launches.python.control import LAUNCH_ROUNDS
from kernelsight.launches.python.expressions import Evaluator
from kernelsight.launches.python.forgetting import Forgetting
from kernelsight.launches.python.likely import Likely
from kernelsight.launches.python.objects import Objects
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.project import Project
from kernelsight.launches.python.sharing import Sharing
from kernelsight.launches.python.statements import Executor
from kernelsight.launches.python.values import (
    MISSING,
    AnyArguments,
    Class,
    Function,
    Gap,
    Instance,
    Module,
    Scope,
    Site,
    Symbol,
    Value,
    clock,
    is_known,
    join,
    unknown,
)
from kernelsight.model.kernel import Problem
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import PythonSyntaxError, parse

_HARMLESS = ("builtins.", "logging.", "numpy.testing.", "json.", "pprint.", "warnings.")
_CHANGES_OTHERS = re.compile(r"^\w+(?:\.\w+|\[.*\])+ *[-+*/|]?=(?!=)|^\w[\w.]*\(", re.MULTILINE)
"""A store or a call at a module's top level."""


class Interpreter:
    def __init__(
        self,
        project: Project,
        watches: Callable[[str], bool],
        needed: Collection[ast.AST] = (),
        first: Interpreter | None = None,
    ) -> None:
        """`watches` picks, by dotted name, the library functions that make kernels.

        Costly code that launches nothing is skipped, but in the functions and top-level statements that are `needed`.
        Given the `first` reading, this is the wary one.
        """
        self.project, self._watches, self.needed = project, watches, needed
        self.first, self.wary = first, first is not None
        self.events: list[Symbol] = []
        """Every call of a watched function, and of anything made from one, in order."""
        self.functions: dict[ast.AST, Function] = {}
        self.classes: list[Class] = []
        self.important: set[ast.AST] = set()
        """Functions that lead to kernels."""
        self.scopes: dict[Path, Scope] = {}
        self.trees = project.trees
        self.unparsed: dict[Symbol, Problem] = {}
        """The unknowns that stand for a name of a module which does not parse, each with that module's error."""
        self.conditions = Conditions()
        self.losses: list[int] = []
        """For each time that something which outlives a branch stopped being known, when that thing was made."""
        self.frames: list[ast.AST] = []
        """The top-level statements and the functions being read, the innermost last."""
        self.skipped: list[tuple[range, ast.AST]] = []
        """The times at which code was read roughly, for want of patience, each with its frame."""
        self.defaults: dict[Symbol, str] = {}
        """The unknowns that stand for a parameter with a default, and its name."""
        self.steps = Budget(project.snapshot.cancelled)
        self.callers: set[Path] = set()
        """The files that are read only for their launches, and so with less patience."""
        self.program: Path | None = None
        """The file whose code is being followed."""
        self.open_loops: list[ast.AST] = []
        """Those of which an arbitrary round is being read."""
        self.launch_rounds = LAUNCH_ROUNDS
        self._births: dict[int, tuple[Value, int]] = {}
        self._resolving: set[tuple[Module, str]] = set()
        self.forgetting, self.sharing, self.objects = Forgetting(self), Sharing(self), Objects(self)
        self.likely = Likely(self)
        self.evaluate = Evaluator(self)
        self.statements = Executor(self)
        self.calls = Calls(self)

    def tree(self, source: Source) -> ast.Module:
        """One tree of a file for the whole reading, whose nodes are keys. Raises PythonSyntaxError."""
        if source.path not in self.trees:
            self.trees[source.path] = source, parse(source)
        return self.trees[source.path][1]

    def spend(self) -> None:
        self.steps.spend()

    def budget(self, node: ast.AST) -> contextlib.AbstractContextManager[None]:
        helper = isinstance(node, ast.FunctionDef) and node not in self.important
        return self.within(HELPER_STEPS if helper else STATEMENT_STEPS)

    def within(self, allowed: int) -> contextlib.AbstractContextManager[None]:
        """Give up on the block, silently, when it has used its steps."""
        return self.steps.within(allowed)

    @property
    def patient(self) -> bool:
        return not self.frames or any(each in self.needed for each in self.frames)

    def is_impatient(self, steps: int, events: int) -> bool:
        """Whether to skip the rest of a loop that began at these counts of steps and events."""
        return self.steps.steps > steps + QUICK_STEPS and len(self.events) == events and not self.patient

    @contextlib.contextmanager
    def skipping(self) -> Iterator[None]:
        start = next(clock)
        try:
            yield
        finally:
            self.skipped.append((range(start, next(clock)), self.frames[-1]))

    @property
    def doubt(self) -> bool:
        """Whether the code being read stands under a run-time condition."""
        return bool(self.conditions)

    @contextlib.contextmanager
    def doubting(self, condition: Condition | None = None) -> Iterator[None]:
        around, count = self.conditions.around, len(self.conditions.around)
        around.append(condition or Condition())
        try:
            yield
        finally:
            del around[count:]

    def born(self, value: Value) -> Value:
        """Note that a list, a dictionary or a set has just been made."""
        if self.doubt and isinstance(value, list | dict | set):
            self._births[id(value)] = value, next(clock)
        return value

    def _birth(self, value: Value) -> int:
        return value.time if isinstance(value, Instance | Scope | Symbol) else self._births.get(id(value), (0, -1))[1]

    def doubted(self, value: Value) -> bool:
        """Whether a change to a value, made now, might not happen."""
        return self.conditions.postdate(self._birth(value))

    def lose(self, holder: Value) -> None:
        self.losses.append(self._birth(holder))

    def join(self, a: Value, b: Value, site: Site | None) -> Value:
        return self.forgetting.join(a, b, site) if self.wary else join(a, b, site)

    def perhaps(self, old: Value, new: Value, site: Site, holder: Value = None) -> Value:
        """What an attribute, an item or a global holds after an assignment that might not happen."""
        joined = self.join(old, new, site)
        if facts_of(old) != facts_of(joined) if self.wary else is_known(old) and not is_known(joined):
            self.lose(holder)
        return joined

    def note_default(self, value: Symbol, name: str, arguments: Sequence[Value]) -> None:
        """An unknown stands for a parameter with a default, in a call with these arguments."""
        if any(isinstance(each, AnyArguments) for each in arguments):
            self.defaults[value] = name

    def spoil(self, container: Value, site: Site | None) -> None:
        if not isinstance(container, list | dict | set) or has_gap(container):
            return
        self.lose(container)
        changer = f"line {site.span.shown_line}" if site else "other code"
        gap = Gap("unknown", f"{changer} changes it in a way that is known only at run time", site=site)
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
        if not effect.callee.endswith(".shuffle") and isinstance(value, Symbol):
            self.forgetting.written(value)
        if self.doubt and effect.site and effect.op != "store":
            effect = unknown(f"line {effect.site.span.shown_line} may change it", effect.site)
        elif self.doubt:
            effect.keywords["doubted"] = unknown("it is changed under a run-time condition", effect.site)
        while isinstance(value, Symbol) and value.op != "name":
            self.spend()
            value.effects.append(effect)
            value = value.parts[0] if value.op in ("item", "attribute") else None

    def is_watched(self, value: Value) -> bool:
        return isinstance(value, Symbol) and value.root != "" and self._watches(value.root)

    def is_harmless(self, call: Symbol) -> bool:
        return self.is_watched(call) or call.callee.startswith(_HARMLESS)

    def load(self, module: Module) -> Scope | None:
        source = self.project.source(module)
        return self.read(source) if source else None

    def importing(self, module: Module) -> None:
        """The wary reading runs a module at its import, if the time of that may matter."""
        source = self.project.source(module) if self.wary else None
        if source and (source.path in self.trees or _CHANGES_OTHERS.search(source.text)):
            self.read(source)

    def read(self, source: Source, name: str = "") -> Scope:
        """A module's scope after its top level. One that does not parse is empty."""
        if source.path not in self.scopes:
            scope = self.scopes[source.path] = Scope(source)
            scope.assign("__name__", name or source.path.stem)
            scope.assign("__file__", str(source.path))
            conditions, self.conditions = self.conditions, Conditions()
            try:
                with self.steps.apart(), contextlib.suppress(PythonSyntaxError):
                    for statement in cell_order.statements(self, scope):
                        self._top_level(statement, scope)
            finally:
                self.conditions, scope.finished = conditions, next(clock)
        return self.scopes[source.path]

    def _top_level(self, statement: ast.stmt, scope: Scope) -> None:
        self.frames.append(statement)
        try:
            with self.within(CALLING_STATEMENT_STEPS if scope.source.path in self.callers else STATEMENT_STEPS):
                self.statements.block([statement], scope)
                return
        finally:
            self.frames.pop()
        self.abandon(statement, scope)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                scope.assign(node.id, unknown("it takes too long to work out", Site(scope.source, node)), node)

    def abandon(self, code: ast.AST, scope: Scope) -> None:
        """The rest of some code is not read, as its steps are used up."""
        if self.wary:
            with self.steps.apart():
                self.forgetting.expose(code, scope)
            inside = set(ast.walk(code))
            seen = {each.site.node: each for each in self.events if each.site and each.site.node in inside}
            self.events += [with_any_arguments(each) for each in seen.values() if not each.callee]

    def _behind_syntax_error(self, source: Source, name: str) -> Value:
        """MISSING unless the module seems to bind the name."""
        try:
            parse(source)
        except PythonSyntaxError as error:
            word = re.escape(name)
            if re.search(rf"\b(?:def|class)\s+{word}\b|^{word}\s*[:=]|\bimport .*\b{word}\b", source.text, re.M):
                found = unknown(f"{source.path.name} has a syntax error on line {error.problem.span.line + 1}")
                self.unparsed[found] = error.problem
                return found
        return MISSING

    def member(self, module: Module, name: str, time: int | None = None) -> Value:
        """`module.name`, now or at an earlier time; MISSING if there is none."""
        found = MISSING
        if (module, name) not in self._resolving and (scope := self.load(module)):
            self._resolving.add((module, name))
            try:
                later = max(time, scope.finished) if time and scope.finished else None
                found = self.evaluate.lookup(name, scope, later)
            finally:
                self._resolving.remove((module, name))
            if isinstance(found, Symbol) and found.op == "name" and name not in scope.values and not scope.stars:
                found = MISSING  # a builtin
            if found is MISSING and scope.source.path not in self.trees:
                found = self._behind_syntax_error(scope.source, name)
        guessed = found is MISSING or (isinstance(found, Symbol) and found.op == "unknown")
        return submodule if guessed and self.project.exists(submodule := Module(module.location / name)) else found
