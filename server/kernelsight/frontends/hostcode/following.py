"""Follows a kernel, or its source, through variables, attributes, calls and imports to every place that uses it.

With it goes an expression for a value that the kernel was made with, as each place on the way can write it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode import objects
from kernelsight.frontends.hostcode.expressions import Expression, of_node
from kernelsight.frontends.hostcode.modules import Modules, Written, is_none, uneditable
from kernelsight.frontends.hostcode.objects import Call, Defined
from kernelsight.frontends.hostcode.stability import Interval
from kernelsight.launches.python.calls import MEMOISERS
from kernelsight.syntax.python.scopes import Def, Name, Scopes

MAX_USES = 2000
MAX_FRAMES = 8
_ONLY_LOOK = ("builtins.print", "builtins.len", "builtins.repr", "builtins.type", "builtins.isinstance", "builtins.id")


@dataclass(frozen=True)
class Lost:
    """A value that can no longer be written."""

    why: str


Carried = Expression | Lost | None


@dataclass(frozen=True)
class Frame:
    """The call through which it came into a function."""

    callee: Defined
    parameter: str
    argument: Use


@dataclass(frozen=True)
class Use:
    file: Scopes
    node: ast.AST
    """An expression that gives what is followed."""
    value: Carried = None
    stage: object = None
    """What it is by now, in the terms of the library."""
    frames: tuple[Frame, ...] = ()

    @property
    def parent(self) -> ast.AST:
        return self.file.parents[self.node]

    @property
    def called(self) -> ast.Call | None:
        """The call of it."""
        return self.parent if isinstance(self.parent, ast.Call) and self.parent.func is self.node else None

    @property
    def passed_to(self) -> ast.Call | None:
        call = self.file.parents[self.parent] if isinstance(self.parent, ast.keyword) else self.parent
        return call if isinstance(call, ast.Call) and call.func is not self.node else None

    @property
    def member(self) -> str:
        """The attribute that is taken of it."""
        return self.parent.attr if isinstance(self.parent, ast.Attribute) else ""

    @property
    def method_call(self) -> ast.Call | None:
        return replace(self, node=self.parent).called if self.member else None


Step = Callable[[Use], Iterable[Use] | None]
"""Where a library takes a use to. None for a use that it has no part in."""


def carried(value: Carried, change: Callable[[Expression], Expression]) -> Carried:
    """A value that is lost refuses the edit only if a launch needs it."""
    try:
        return change(value) if isinstance(value, Expression) else value
    except RefusedError as refusal:
        return Lost(str(refusal))


class Flow:
    def __init__(self, modules: Modules, what: str, step: Step) -> None:
        """`what` names the thing in a refusal."""
        self.modules, self._what, self._step = modules, what, step
        self._passed: set[ast.AST] = set()
        """The bindings, returns and arguments that it has gone through."""
        self._needed: list[tuple[Scopes, ast.AST, Scopes, ast.AST]] = []
        """Each that must be among those, or else a place that uses it uses something else too; and that place."""

    def run(self, starts: Iterable[Use]) -> None:
        """Refuses a use that cannot be followed."""
        pending = list(starts)
        seen = set(pending)
        for use in pending:
            if len(pending) > MAX_USES:
                raise RefusedError(f"{self._what} is used in too many ways")
            following = self._step(use)
            for each in self._moved(use) if following is None else following:
                pending += [] if each in seen else [each]
                seen.add(each)
        for home, source, file, node in self._needed:
            if source not in self._passed:
                raise RefusedError(f"{file.where(node)} may use something else too, from {home.where(source)}")

    def claim(self, use: Use) -> None:
        """The code at a use is to be edited, so no caller of its function may pass anything else."""
        for frame in use.frames:
            for call in objects.calls_of(self.modules, frame.callee):
                self._needed.append((call.file, call.arguments.get(frame.parameter, call.node), use.file, use.node))

    def constant(self, use: Use, node: ast.expr) -> object:
        """The literal behind an expression that stands beside a use. None if there is none."""
        name = self.modules.meaning(use.file, node)
        if use.frames and isinstance(name, Name) and name.scope is use.frames[-1].callee.node and not name.assigned:
            frame = use.frames[-1]
            assert frame.argument.passed_to
            given = objects.bind(frame.callee, frame.argument.file, frame.argument.passed_to).arguments.get(name.text)
            return self.constant(frame.argument, given) if given and len(name.bindings) == 1 else None
        return self.modules.constant(use.file, node)

    def _moved(self, use: Use) -> Iterator[Use]:
        parent, call = use.parent, use.passed_to
        if isinstance(use.node, Def):
            yield from self._bound(use, use.node)
        elif isinstance(parent, ast.Assign) and parent.value is use.node:
            yield from (each for target in parent.targets for each in self._bound(use, target))
        elif isinstance(parent, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            yield from self._bound(use, parent.target)
            yield from [replace(use, node=parent)] if isinstance(parent, ast.NamedExpr) else []
        elif isinstance(parent, ast.withitem) and parent.optional_vars:
            yield from self._bound(use, parent.optional_vars)
        elif isinstance(parent, ast.Return):
            yield from self._returned(use, parent)
        elif call and (callee := objects.callee_of(self.modules, use.file, call)):
            yield from self._entered(use, call, callee)
        elif not self._only_looks(use):
            raise uneditable(use.file, use.node, self._what)

    def _only_looks(self, use: Use) -> bool:
        parent = use.file.parents[use.parent] if isinstance(use.parent, ast.BoolOp) else use.parent
        if use.passed_to:
            return self.modules.library_name(use.file, use.passed_to.func) in _ONLY_LOOK
        return isinstance(parent, ast.Expr | ast.Compare | ast.If | ast.UnaryOp | ast.Assert)

    def _need(self, sources: Iterable[tuple[Scopes, ast.AST]], file: Scopes, node: ast.AST) -> None:
        for home, source in sources:
            if not is_none(home.assigned(source)) and not isinstance(getattr(source, "ctx", None), ast.Del):
                self._needed.append((home, source, file, node))

    def _bound(self, use: Use, target: ast.AST) -> Iterator[Use]:
        self._passed.add(target)
        file, text = use.file, getattr(target, "id", getattr(target, "name", ""))
        name = file.lookup(text, target) if text else None
        if name and isinstance(name.scope, ast.ClassDef):
            yield from self._stored(use, Defined(file, name.scope), text, None)
        elif name:
            yield from self._read(use, name, target)
        elif isinstance(target, ast.Attribute) and (kind := objects.class_of(self.modules, file, target.value)):
            owner = self.modules.meaning(file, target.value)
            yield from self._stored(use, kind, target.attr, owner if isinstance(owner, Name) else None)
        else:
            raise uneditable(file, target, self._what)

    def _read(self, use: Use, name: Name, binding: ast.AST) -> Iterator[Use]:
        """Each read of a variable that may see what a binding gave it."""
        home, value = name.file, use.value
        local = home.activation_of(binding) is name.scope
        if not local:
            self.claim(use)
            value = carried(value, lambda each: self._outside(each, home.activation_of(binding)))
        for file, node in self.modules.references(name):
            sources = home.reaching(name, node) if file is home else home.reaching_the_end(name)
            if binding in sources:
                self._need(((home, each) for each in sources), file, node)
                straight = local and file is home and home.activation_of(node) is name.scope
                interval = Interval(self.modules, home, use.node, node if straight else None)
                yield Use(file, node, carried(value, interval.keep), use.stage, use.frames if local else ())

    def _outside(self, value: Expression, function: ast.AST, allowed: Name | None = None) -> Expression:
        if own := [name for name in value.names if name.scope is function and name != allowed]:
            raise RefusedError(f"`{own[0].text}` has its value only in `{getattr(function, 'name', 'a lambda')}`")
        return value

    def _inlined(self, use: Use, value: Expression, function: ast.AST) -> Expression:
        """With each local of a function replaced by what it was worked out from."""

        def source(name: Name) -> Expression | None:
            if name.scope is not function or name.assigned is None or use.file.loops_around(name.assigned):
                return None
            inner = Interval(self.modules, use.file, name.assigned, use.node)
            return self._inlined(use, inner.keep(of_node(self.modules, use.file, name.assigned)), function)

        return value.substituted(source)

    def _by_attributes(self, use: Use, value: Expression, owner: Name | None) -> Expression:
        """With each local that the function also keeps in the object replaced by that attribute."""
        file, function = use.file, use.file.activation_of(use.node)
        copies = {
            self.modules.meaning(file, given): node
            for node in ast.walk(function)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if isinstance(given := file.assigned(node), ast.Name) and file.block_of(node) is file.block_of(use.node)
            if self.modules.meaning(file, node.value) == owner
        }
        taken: list[ast.Attribute] = []

        def kept(name: Name) -> Expression | None:
            if name not in copies or name.scope is not function or len(name.bindings) > 1:
                return None
            taken.append(copies[name])
            return of_node(self.modules, file, copies[name])

        if function is not file.tree:
            value = self._inlined(use, value.substituted(kept), function).substituted(kept)
            value = self._outside(value, function, owner)
        return Interval(self.modules, file, use.node, settling=taken).keep(value)

    def _through(self, read: Written, owner: Name | None, value: Expression) -> Expression:
        """With the object named as a read of its attribute names it."""
        file, node = read
        if not isinstance(node, ast.Attribute):
            return value
        return value.substituted(lambda name: of_node(self.modules, file, node.value) if name == owner else None)

    def _stored(self, use: Use, kind: Defined, text: str, owner: Name | None) -> Iterator[Use]:
        """Each read of an attribute. `owner` holds the object where it is assigned."""
        self.claim(use)
        value = carried(use.value, lambda each: self._by_attributes(use, each, owner))
        found = objects.attribute(self.modules, kind, text)
        for read in found.reads:
            self._need(found.definitions, *read)
            yield Use(*read, carried(value, partial(self._through, read, owner)), use.stage)

    def _for_caller(self, use: Use, function: Def, call: Call, value: Expression) -> Expression:
        def argument(name: Name) -> Expression | None:
            if name.scope is not function or [type(each) for each in name.bindings] != [ast.arg]:
                return None
            if given := call.arguments.get(name.text):
                return of_node(self.modules, call.file, given)
            if default := objects.default_of(function, name.text) if call.complete else None:
                return Interval(self.modules, use.file, function).keep(of_node(self.modules, use.file, default))
            return None

        value = self._inlined(use, value, function)
        if objects.marks(function) & MEMOISERS:  # it may return what it made long ago
            lasting = value.substituted(lambda name: Expression(("0",)) if name.scope is function else None)
            Interval(self.modules, use.file, use.node).keep(lasting)
        return self._outside(value.substituted(argument), function)

    def _returned(self, use: Use, statement: ast.Return) -> Iterator[Use]:
        file, function = use.file, use.file.activation_of(statement)
        assert isinstance(function, Def)
        self._passed.add(statement)
        returns = (each for each in ast.walk(function) if isinstance(each, ast.Return) and each.value)
        own = [each for each in returns if file.activation_of(each) is function and not is_none(each.value)]
        self._needed += ((file, each, file, statement) for each in own)
        if use.frames and (frame := use.frames[-1]).callee.node is function:
            assert frame.argument.passed_to
            calls = [objects.bind(frame.callee, frame.argument.file, frame.argument.passed_to)]
            before, frames = frame.argument.value, use.frames[:-1]
        else:
            self.claim(use)
            calls, before, frames = list(objects.calls_of(self.modules, Defined(file, function))), None, ()
        for call in calls:
            value = before or carried(use.value, partial(self._for_caller, use, function, call))
            yield Use(call.file, call.node, value, use.stage, frames)

    def _entered(self, use: Use, call: ast.Call, callee: Defined) -> Iterator[Use]:
        given = objects.bind(callee, use.file, call).arguments
        parameter = Name(callee.file, callee.node, next((text for text in given if given[text] is use.node), ""))
        if not parameter.bindings or len(use.frames) > MAX_FRAMES:
            raise uneditable(use.file, use.node, self._what)

        def inside(value: Expression) -> Expression:
            passed = {use.file.span(node).text: Name(callee.file, callee.node, text) for text, node in given.items()}
            visible = all(use.file.lookup(name.text, call) == name for name in value.names)
            if visible and str(value) in passed and passed[str(value)].bindings:
                return Expression((passed[str(value)],))
            own = {use.file.lookup(text, call): name for text, name in passed.items() if name.bindings}
            return value.substituted(lambda name: Expression((own[name],)) if name in own else None)

        self._passed |= {use.node, parameter.bindings[0]}
        frames = (*use.frames, Frame(callee, parameter.text, use))
        inner = Use(callee.file, parameter.bindings[0], carried(use.value, inside), use.stage, frames)
        yield from self._read(inner, parameter, parameter.bindings[0])
