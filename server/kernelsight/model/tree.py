"""One typed syntax tree for Python and C++, so that a rule is written once for both.

The children of each kind of node:

    number, builtin, name   none. A builtin's `op` is `threadIdx.x`, `grid.y`, `gridsize.x` and the like.
    unary, cast             the operand
    binary                  left, right. Python's `and`, `or` and `not` are spelt as in C++.
    select                  condition, then, else
    member                  the object; `op` is the member's name
    index                   the array, then its subscripts
    call                    the arguments; `op` is the callee's dotted name, `callee` its definition
    launch                  a list of what stands in `<<<...>>>`, then the arguments
    assign                  target, value. `op` is `=`, `+=` and so on; a declaration with a value is one too.
    loop                    start, condition, step, body. `op` is `for`, `while` or `do`.
    if                      condition, then, else
    jump                    the returned value, if any; `op` is `return`, `break` or `continue`
    block, list, other      their parts. An absent part of a loop or an `if` is an empty block.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Place, Span

Kind = Literal[
    "number", "builtin", "name", "unary", "cast", "binary", "select", "member", "index", "call", "launch",
    "assign", "loop", "if", "jump", "block", "list", "other",
]  # fmt: skip
COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})


@dataclass(frozen=True)
class Type:
    kind: Literal["int", "uint", "float", "bool", "array", "tuple", "other"]
    """An `array` is a pointer too."""
    bits: int = 0
    element: Type | None = None
    name: str = ""
    """What an `other` is called."""

    @property
    def integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def wide(self) -> bool:
        return self.integer and self.bits == 64

    @property
    def largest(self) -> int:
        return (1 << self.bits - (self.kind == "int")) - 1

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}" if self.integer or self.kind == "float" else self.name or self.kind


UNKNOWN = Type("other")
BOOL = Type("bool", 8)
INT32, UINT32, INT64, UINT64 = Type("int", 32), Type("uint", 32), Type("int", 64), Type("uint", 64)
FLOAT32, FLOAT64 = Type("float", 32), Type("float", 64)


@dataclass(eq=False, repr=False)
class Node:
    kind: Kind
    unit: MappedText
    start: int
    end: int
    children: list[Node] = field(default_factory=list)
    op: str = ""
    type: Type = UNKNOWN
    value: int | float | None = None
    """Its value, where that is a compile-time constant."""
    variable: Variable | None = None
    callee: Function | None = None
    implied: bool = False
    """It stands for something with no text of its own, such as one half of `x, y = cuda.grid(2)`."""
    grouped: bool = False
    """Its text is in parentheses, which belong to it."""
    detail: Node | None = None
    """A loop's unroll pragma, the words of a cast's type, or a list of a call's template arguments."""
    parent: Node | None = None

    def __post_init__(self) -> None:
        for child in self.children:
            child.parent = self

    def __repr__(self) -> str:
        return f"<{self.kind} {self.text!r}: {self.type}>"

    @property
    def text(self) -> str:
        return " ".join(self.unit[self.start : self.end].split())

    @property
    def span(self) -> Span | None:
        """None in generated code."""
        return self.unit.locate(self.start, self.end)

    @cached_property
    def places(self) -> frozenset[Place]:
        return frozenset(place for span in self.unit.extent(self.start, self.end) for place in span.places)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in source order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    def replace(self, text: str) -> Edit | None:
        return None if self.implied else self.unit.edit(self.start, self.end, text)

    def wrap(self, before: str, after: str) -> list[Edit | None]:
        if self.implied:
            return [None]
        return [self.unit.edit(at, at, text) for at, text in ((self.start, before), (self.end, after)) if text]


@dataclass(eq=False, repr=False)
class Variable:
    name: str
    role: Literal["parameter", "local", "global", "template", "macro"]
    type: Type = UNKNOWN
    declaration: Node | None = None
    """Its name, where it is declared."""
    type_node: Node | None = None
    """The words that give its type, where they belong to it alone."""
    value: int | float | None = None
    """Its value, where that is a compile-time constant."""
    shape: tuple[int | None, ...] = ()
    """The extents of an array or table that is defined in device code or beside it."""
    qualifiers: frozenset[str] = frozenset()
    """As in C++: `const`, `constexpr`, `__shared__`, `&` for a reference."""
    sources: list[Node] = field(default_factory=list)
    """What gives it a value: assignments, and the arguments of calls for a parameter."""
    uses: list[Node] = field(default_factory=list)
    """Every name that stands for it, the targets of assignments too."""
    escapes: bool = False
    """Something else may write it: its address is taken, or it is bound to a reference."""
    entries: tuple[float, ...] = ()
    """The floats in a Python tuple that is a compile-time constant."""

    def __repr__(self) -> str:
        return f"<{self.role} {self.name}: {self.type}>"


@dataclass(eq=False, repr=False)
class Function:
    name: str
    parameters: list[Variable]
    body: Node
    definition: Node
    """All of its text."""
    parameter_list: Node
    """The parentheses of its parameters, and what is in them."""
    calls: list[Node] = field(default_factory=list)
    """The calls of it."""

    @property
    def returns(self) -> list[Node]:
        return [node.children[0] for node in self.body.walk() if node.kind == "jump" and node.children]

    @cached_property
    def _nodes(self) -> list[Node]:
        """Ask only once the function is lowered."""
        return list(self.body.walk())

    @cached_property
    def _callees(self) -> list[Function]:
        return list(dict.fromkeys(node.callee for node in self._nodes if node.callee))

    def reached(self) -> list[Function]:
        """This function and all that it calls."""
        found = [self]
        for function in found:
            found += (callee for callee in function._callees if callee not in found)
        return found

    def nodes(self) -> Iterator[Node]:
        """Every node of this function and of those that it calls."""
        for function in self.reached():
            yield from function._nodes
