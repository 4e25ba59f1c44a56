"""A launch that is written in Python, whatever the library, and what an edit can check before it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from kernelsight.frontends.api import KernelUses, RefusedError
from kernelsight.frontends.assertions import Term, comparisons, in_lines
from kernelsight.frontends.hostcode.array_origins import sole_origin
from kernelsight.frontends.hostcode.effects import runs_hidden_effect, swallows_assertions
from kernelsight.frontends.hostcode.examples import Examples
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.spelling import line_before
from kernelsight.launches.bounds.polynomials import Polynomial, Quantity
from kernelsight.launches.python.values import Symbol, Value
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.text import Edit, Span
from kernelsight.syntax.python import forms
from kernelsight.syntax.python.forms import called
from kernelsight.syntax.python.scopes import Name, Scopes


def _is_plain(node: ast.AST) -> bool:
    """Whether it looks as if it could be evaluated once more, at no cost."""
    plain = ast.Name | ast.Attribute | ast.Subscript | ast.Slice | ast.Tuple | ast.Constant | ast.BinOp | ast.UnaryOp
    parts = (each for each in ast.walk(node) if isinstance(each, ast.expr))
    return all(isinstance(each, plain) or called(each) in forms.NUMBER_FUNCTIONS for each in parts)


def _argument_at(launch: Launch, position: int) -> Argument:
    return launch.arguments[position] if launch.arguments and position < len(launch.arguments) else Argument()


def _is_fixed(modules: Modules, file: Scopes, node: ast.AST, depth: int = 0) -> bool:
    """Whether its value is the same whoever calls the function around it, and whenever."""
    meaning = modules.meaning(file, node)
    if isinstance(meaning, Name):
        value = forms.value_of(meaning)
        if value is None or isinstance(value, ast.List | ast.Dict | ast.Set) or depth > forms.MAX_DEPTH:
            return False
        others = modules.mentions(meaning) if meaning.is_global else ()
        assigned = any(isinstance(getattr(each.node, "ctx", None), ast.Store) for each in others)
        return not assigned and _is_fixed(modules, meaning.file, value, depth + 1)
    if isinstance(meaning, str):
        return True
    return not _reads_state(file, node) and all(
        _is_fixed(modules, file, each, depth) for each in ast.iter_child_nodes(node)
    )


def _reads_state(file: Scopes, node: ast.AST) -> bool:
    """An object's field or an array's element may have been assigned under a caller's condition."""
    if isinstance(node, ast.Attribute):
        return (
            node.attr not in ("size", "shape", "dtype", "T") and getattr(file.parents[node], "func", None) is not node
        )
    if not isinstance(node, ast.Subscript) or isinstance(node.slice, ast.Slice):
        return False
    return getattr(node.value, "attr", "") != "shape" and not forms.length(file, node.value)


def _float_in(value: Value) -> float | None:
    if isinstance(value, Symbol) and value.callee.endswith((".float64", ".double")) and len(value.parts) == 2:
        value = value.parts[1]
    return value if isinstance(value, float) else None


class SeenLaunch(NamedTuple):
    """A run of a launch that the interpreter followed."""

    launch: Launch
    values: Sequence[Value]


Parts = tuple[ast.expr | None, ast.expr | None, Sequence[ast.expr]]
"""The grid, the block and the arguments of a launch."""


@dataclass(frozen=True)
class PythonPlace:
    modules: Modules
    file: Scopes
    call: ast.Call
    grid: ast.expr | None
    block: ast.expr | None
    arguments: Sequence[ast.expr]
    """Empty where they are not written out."""
    seen: Sequence[SeenLaunch]
    shared: bool
    siblings: Sequence[PythonPlace] = field(repr=False, compare=False)
    """All of the kernel's places."""
    takes_addresses: bool = False
    """An argument for a pointer may be no array."""

    @property
    def span(self) -> Span:
        return self.file.span(self.call)

    def _is_fixed(self, node: ast.expr | None) -> bool:
        try:
            return node is not None and _is_fixed(self.modules, self.file, node)
        except RefusedError:
            return False

    @cached_property
    def launches(self) -> Sequence[Launch]:
        """In a function, only what does not depend on its callers is proved."""
        if self.file.activation_of(self.call) is self.file.tree:
            return [launch for launch, _ in self.seen]
        grid, block, *given = map(self._is_fixed, (self.grid, self.block, *self.arguments))

        def limited(proved: Launch) -> Launch:
            kept = tuple(_argument_at(proved, at) if fixed else Argument() for at, fixed in enumerate(given))
            return replace(
                proved, arguments=kept, grid=proved.grid if grid else None, block=proved.block if block else None
            )

        return [replace(launch, proof=limited(launch.proved)) for launch, _ in self.seen]

    def numbers(self, position: int) -> Collection[float]:
        found = (_float_in(value) for _, values in self.seen for value in values[position : position + 1])
        return [each for each in found if each is not None]

    def examples(self, position: int) -> Collection[int]:
        try:
            return Examples(self.modules).of(self.file, self.arguments[position]) if self.arguments[position:] else ()
        except RefusedError:
            return ()

    @cached_property
    def _purity(self) -> dict[ast.expr, bool]:
        return {}

    def _is_pure(self, node: ast.expr) -> bool:
        if node not in self._purity:
            try:
                self._purity[node] = _is_plain(node) and not runs_hidden_effect(self.modules, self.file, node)
            except RefusedError:
                self._purity[node] = False
        return self._purity[node]

    def _text(self, node: ast.expr) -> str:
        text = self.file.span(node).text if node.lineno == node.end_lineno else ast.unparse(node)
        return f"({text})" if isinstance(node, ast.BinOp | ast.UnaryOp) else text

    def _number(self, node: ast.expr) -> Term | None:
        if isinstance(node, ast.Call) and called(node) == "int64" and len(node.args) == 1:
            node = node.args[0]
        return Term(self._text(node), not forms.is_python_int(self.file, node)) if self._is_pure(node) else None

    def _extent(self, node: ast.expr | None, axis: int) -> Term | None:
        if node is None or not self._is_pure(node) or (count := forms.length(self.file, node)) is None:
            return None
        if axis >= max(count, 1):
            return Term("1")
        if isinstance(node, ast.Tuple):
            return self._number(node.elts[axis])
        return Term(f"{self._text(node)}[{axis}]", machine_integer=True) if count else self._number(node)

    def _size(self, array: str, position: int) -> Term | None:
        """A tensor's `size` is a method, so one that may be a tensor is measured by its shape."""
        given = [_argument_at(each, position) for each in self.launches]
        libraries = {each.library for each in given}
        if "torch" not in libraries and (
            "torch" not in self.file.source.text or libraries & {"numpy", "numba", "cupy", "pycuda"}
        ):
            return Term(f"{array}.size")
        ranks = {len(each.shape or ()) for each in given}
        if len(ranks) != 1 or not (rank := ranks.pop()):
            return None
        return Term(" * ".join(f"{array}.shape[{axis}]" for axis in range(rank)))

    def _term(self, quantity: Quantity) -> Term | None:
        if quantity.kind in ("grid", "block"):
            return self._extent(self.grid if quantity.kind == "grid" else self.block, quantity.axis)
        if quantity.position >= len(self.arguments) or quantity.member:
            return None
        node = self.arguments[quantity.position]
        if quantity.kind == "value":
            return self._number(node)
        if isinstance(node, ast.Call) and called(node) == "to_device" and node.args:
            node = node.args[0]
        if not self._is_pure(node):
            return None
        libraries = {_argument_at(each, quantity.position).library for each in self.launches}
        if self.takes_addresses and (not libraries or libraries & {None, "unknown"}):
            return None
        if quantity.kind == "shape":
            return Term(f"{self._text(node)}.shape[{quantity.axis}]")
        return self._size(self._text(node), quantity.position)

    def can_name(self, quantity: Quantity) -> bool:
        return self._term(quantity) is not None

    def asserting(self, conditions: Sequence[Polynomial], why: str) -> list[Edit]:
        statement = self.file.parents[self.call]
        if not isinstance(statement, ast.Expr | ast.Return):
            raise RefusedError(f"the launch on {self.file.where(self.call)} is not a statement of its own")
        if swallows_assertions(self.file, statement) or any("caught" in each.guards for each in self.launches):
            raise RefusedError(f"a handler would hide a failed assertion before {self.file.where(self.call)}")
        lines = in_lines(comparisons(conditions, lambda each: self._term(each) or Term("?"), "python"), " and ")
        return [
            line_before(self.file.span(statement), line) for line in (f"# {why}", *(f"assert {each}" for each in lines))
        ]

    def sole_origin(self, position: int) -> Span:
        if position >= len(self.arguments):
            raise RefusedError(f"the arguments on {self.file.where(self.call)} are not written out")
        if any(_argument_at(each, position).library == "torch" for each in self.launches):
            raise RefusedError("it is a tensor")
        own = [node for each in self.siblings for node in each.arguments[position : position + 1]]
        return sole_origin(self.modules, self.file, self.arguments[position], own)


def raw_parts(call: ast.Call) -> Parts:
    """Of `kernel(grid, block, args)`."""
    written = dict(zip(("grid", "block", "args"), call.args, strict=False)) | {
        k.arg or "": k.value for k in call.keywords
    }
    if any(isinstance(each, ast.Starred) for each in call.args):
        return None, None, ()
    listed = written.get("args")
    return written.get("grid"), written.get("block"), listed.elts if isinstance(listed, ast.Tuple | ast.List) else ()


def python_uses(
    modules: Modules,
    follow: Callable[[], Sequence[Use]],
    parts: Callable[[ast.Call], Parts],
    seen: Sequence[SeenLaunch] = (),
    shared: Collection[Span | None] = (),
    takes_addresses: bool = False,
) -> KernelUses:
    """`follow` finds the launches on every path, or refuses. Those that are `seen` have places in any case."""
    try:
        calls, unfollowed = {use.node: use.file for use in follow()}, ""
    except RefusedError as refusal:
        calls, unfollowed = {}, str(refusal)
    for span in {each.launch.span for each in seen} - {file.span(call) for call, file in calls.items()}:
        if span:
            file = modules.file(span.source)
            calls |= {node: file for node in file.nodes if isinstance(node, ast.Call) and file.span(node) == span}
            unfollowed = (
                unfollowed or f"it is not clear how the kernel gets to line {span.shown_line} of {span.path.name}"
            )
    places: list[PythonPlace] = []
    for call, file in sorted(calls.items(), key=lambda each: (each[1].source.path, each[1].span(each[0]).start)):
        assert isinstance(call, ast.Call)
        (grid, block, given), span = parts(call), file.span(call)
        given = () if any(isinstance(each, ast.Starred) for each in given) else given
        here = [each for each in seen if each.launch.span == span]
        places.append(
            PythonPlace(modules, file, call, grid, block, given, here, span in shared, places, takes_addresses)
        )
    return KernelUses(places, unfollowed)
