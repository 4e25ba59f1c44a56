"""Types a kernel again under a plan to divide in 32 bits, to find the casts and the limits that keep every value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from kernelsight.frontends.api import PYTHON_INT, Dialect, RefusedError
from kernelsight.model.recent import recent
from kernelsight.model.tree import COMPARISONS, UINT32, UINT64, Function, Node, Type, Variable
from kernelsight.rules.support import quote
from kernelsight.rules.support.conditions import Need, within
from kernelsight.rules.support.divisions import Division
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.macros import Expanded

RING = ("+", "-", "*")
"""Their low bits do not depend on the width or sign of their operands."""
_SHRINKING = ("/", "//", "%", ">>", "&")


@dataclass(frozen=True)
class Plan:
    kind: Type
    divisions: tuple[Division, ...]
    """Their operands are cast, and their results get their old type back."""
    variables: frozenset[Variable] = frozenset()
    """These have the new type throughout."""
    left_narrow: frozenset[Node] = frozenset()
    """The divisions whose results keep their new type."""
    limits: frozenset[Node] = frozenset()
    """What loops compare a narrowed counter with. These are cast too."""


class _Form(NamedTuple):
    """A type that has changed. In numba's simulator, which follows NumPy, each such value is a uint32."""

    type: Type
    short: bool = True
    """The compiler can see that it has 32 bits, even if numba has widened its type."""


def _is_inferred(variable: Variable) -> bool:
    return any(word.startswith(("auto", "decltype")) for word in variable.qualifiers)


@recent(512)
def needs_python_int(node: Node, program: Function) -> bool:
    """Whether numba's simulator would compute otherwise with a NumPy integer than with a Python int in its place.

    Beside a float32 or a uint64, a Python number takes that type, and NumPy's gives a float64.
    """
    if node.type == UINT64:
        return False
    reached = flow.consumers(node, program, lambda each: each.kind != "cast")
    operations = (each.parent for each in reached if each.parent and each.parent.kind in ("binary", "assign"))
    others = (
        each for operation in operations if operation.op not in ("=", *COMPARISONS) for each in operation.children
    )
    kinds = {origin.type for origin in flow.origins_of_any(others)}
    return UINT64 in kinds or any(kind.kind == "float" and kind.bits < 64 for kind in kinds)


class Retyping:
    """Raises RefusedError for a plan that would change more than the width of a value."""

    def __init__(self, plan: Plan, program: Function, functions: Iterable[Function], dialect: Dialect) -> None:
        self._program = program
        self._plan, self._dialect, self._python = plan, dialect, dialect.language == "python"
        self._divisions = {each.node for each in plan.divisions}
        self._forms: dict[Node, _Form | None] = {}
        self.casts: list[tuple[Node, Type]] = []
        self.needs: list[Need] = []
        for function in functions:
            for node in flow.innermost_first(function.body.walk()):
                if (form := self._form(node)) and not flow.is_target(node):
                    self._check_use(node, form, function)
        # All that is stored in a narrowed variable fits, and so all that is read from it does.
        stored = {
            need for each in self.needs if each.node.variable in plan.variables for need in within(each.node, plan.kind)
        }
        self.needs = [need for need in self.needs if need not in stored]

    def _refuse(self, node: Node) -> RefusedError:
        return RefusedError(f"{quote(node)} would change its meaning")

    def _type(self, node: Node) -> Type:
        form = self._form(node)
        return form.type if form else node.type

    def _form(self, node: Node) -> _Form | None:
        """After any cast of it. None where its type stays."""
        if node not in self._forms:
            self._forms[node] = None
            self._forms[node] = self._cast(node, self._own_form(node))
        return self._forms[node]

    def _is_narrow(self, node: Node, form: _Form | None) -> bool:
        if self._python:
            return form.short and form.type.kind == "uint" if form else node.type == UINT32
        return (form.type if form else node.type).bits <= 32

    def _cast(self, node: Node, form: _Form | None) -> _Form | None:
        kind, parent = self._plan.kind, node.parent
        operand = parent in self._divisions or node in self._plan.limits
        stored = self._python and parent and parent.op == "=" and parent.children[0].variable in self._plan.variables
        if not operand and not (stored and not flow.is_target(node)):
            if form and node in self._divisions and node not in self._plan.left_narrow:
                plain = self._python and needs_python_int(node, self._program)
                self.casts += [(node, PYTHON_INT), (node, node.type)] if plain else [(node, node.type)]

                return None
            return form
        assert parent
        casts = [] if self._is_narrow(node, form) else [(node, kind)]
        self.needs += within(node, kind) if casts else []
        if parent.kind == "call" and node is parent.children[0]:
            # `divmod` gives a tuple, which cannot be cast. It keeps its type if its dividend does.
            self.casts += [(node, parent.type.element or node.type), *casts]
            return None
        self.casts += casts
        return _Form(kind) if casts else form

    def _own_form(self, node: Node) -> _Form | None:
        if isinstance(node, Expanded):
            return None
        if node.kind == "name" and node.variable:
            return self._of_variable(node, node.variable)
        if node.kind == "binary" and node.op not in (*COMPARISONS, "&&", "||"):
            return self._arithmetic(node, node.op)
        if node.kind == "assign":
            self._assignment(node)
        return None

    def _of_variable(self, use: Node, variable: Variable) -> _Form | None:
        once = len(variable.sources) == 1 and variable.role == "local" and variable.sources[0].op == "="
        if variable in self._plan.variables and not self._python:
            return _Form(self._plan.kind)
        if once and self._python:
            return self._form(variable.sources[0].children[1])
        if variable in self._plan.variables:
            assigned = any(flow.given(each, variable) is not each for each in variable.sources)
            return _Form(UINT64 if assigned else UINT32)
        return None

    def _assignment(self, node: Node) -> None:
        target, value = node.children
        variable, narrowed = target.variable, target.variable in self._plan.variables
        if node.op == "=":
            changed = self._form(value) is not None
        else:
            result = self._arithmetic(node, node.op[:-1])
            if self._python and narrowed and not self._is_narrow(node, result):
                raise self._refuse(node)
            changed = result is not None and node not in self._divisions
        if narrowed and not self._python:
            self.needs += within(node, self._plan.kind)
        elif changed and variable and not narrowed and (self._python or _is_inferred(variable)):
            merges = len(variable.sources) > 1 or variable.role != "local"
            if merges or node.implied or not self._python:
                raise self._refuse(node)

    def _arithmetic(self, node: Node, op: str) -> _Form | None:
        a, b = node.children
        forms = [self._form(a), self._form(b)]
        if self._python and node not in self._divisions:
            for operand, form in zip(node.children, forms, strict=True):
                if form and needs_python_int(operand, self._program):
                    raise self._refuse(node)
        if not any(forms) or {a.type.kind, b.type.kind} & {"float", "array"} or (self._python and op == "/"):
            if any(forms) and op not in (*RING, "/"):
                raise self._refuse(node)
            return None
        shifts_out = op == ">>" and not (isinstance(b.value, int) and b.value < 32)
        if not (a.type.integer and b.type.integer) or op not in (*RING, *_SHRINKING) or shifts_out:
            raise self._refuse(node)
        old, new = self._dialect.arithmetic(op, a.type, b.type), self._dialect.arithmetic(op, *map(self._type, (a, b)))
        if self._python:
            self.needs += [need for each in (a, b, node) for need in within(each, UINT32)]
            return _Form(new, op in _SHRINKING and self._is_narrow(b if op == "%" else a, forms[op == "%"]))
        if new == old:
            return None
        if op in RING:
            self.needs += within(node, new, old if node.kind == "binary" else new)
        else:
            self.needs += [need for each in (a, b) for need in within(each, new, old)]
            self.needs += [Need(b, 0, upper=False)] if op in ("/", "%") else []  # the least int over -1 is no int
        return _Form(new)

    def _check_comparison(self, node: Node) -> None:
        a, b = node.children
        if "float" in (a.type.kind, b.type.kind):
            return
        if not (a.type.integer and b.type.integer):
            raise self._refuse(node)
        if self._python:
            # numba compares a uint64 with a signed integer in float64.
            if UINT64 in (types := {self._type(a), self._type(b)}) and any(each.kind == "int" for each in types):
                raise self._refuse(node)
            return
        old, new = (
            self._dialect.arithmetic("+", a.type, b.type),
            self._dialect.arithmetic("+", *map(self._type, (a, b))),
        )
        if new != old:
            self.needs += [need for each in (a, b) for need in within(each, new, old)]

    def _check_use(self, node: Node, form: _Form, function: Function) -> None:
        """A new type must not choose another overload, nor merge with others into a float64."""
        parent = node.parent
        # The comparison that `range` implies gives its type to the counter.
        if (
            parent is None
            or node.implied
            or parent.implied
            or any(isinstance(each, Expanded) for each in node.ancestors())
        ):
            raise self._refuse(node)
        if parent.kind == "binary" and parent.op in COMPARISONS:
            self._check_comparison(parent)
            return
        subscript = parent.kind == "index" and parent.children[0].type.kind == "array"
        atomic = parent.kind == "call" and flow.subscripted(node) is not None
        declared = not self._python and parent.kind == "jump" and function.definition.type.bits > 0
        lambdas = any(each.kind == "other" and "lambda" in each.op for each in node.ancestors())
        plain = parent.kind in ("binary", "cast", "if", "loop", "block") or parent in self._divisions
        stored = parent.kind == "assign" and (self._python or parent.type.bits > 0)
        if not (subscript or atomic or (declared and not lambdas) or plain or stored):
            raise self._refuse(parent)
