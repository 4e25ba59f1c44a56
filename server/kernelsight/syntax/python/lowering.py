"""Turns a Python kernel into the shared tree, with the types that its compiler inferred."""

from __future__ import annotations

import ast
import contextlib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source, Span
from kernelsight.model.tree import BOOL, INT64, UNKNOWN, Function, Kind, Node, Type, Variable
from kernelsight.syntax.python.module import bounds, definition_span, dotted_name, local_names, name_span, span_of

Definition = tuple[Source, ast.FunctionDef]
Outer = Callable[[ast.FunctionDef, str], str | Variable | Definition | None]
"""What a dotted name from outside a function is: a library's name, a constant, or a device function."""

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.LShift: "<<", ast.RShift: ">>", ast.BitOr: "|", ast.BitXor: "^", ast.BitAnd: "&", ast.USub: "-",
    ast.UAdd: "+", ast.Invert: "~", ast.Not: "!", ast.And: "&&", ast.Or: "||", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
_BUILTIN = re.compile(r"(?:threadIdx|blockIdx|blockDim|gridDim)\.[xyz]$|(?:laneid|warpsize)$")
_CAST = re.compile(r"(?:numpy|numba|cupy).*\.(?:u?int(?:8|16|32|64|p|c)|float(?:16|32|64))|builtins\.(?:int|float)")


def parse_type(text: str) -> Type:
    """A type as numba spells it."""
    if array := re.fullmatch(r"(\w+)\[[:1, ]+\]", text):
        return Type("array", 64, parse_type(array[1]))
    if uniform := re.fullmatch(r"UniTuple\((.*) x \d+\)", text):
        return Type("tuple", 0, parse_type(uniform[1]))
    if number := re.fullmatch(r"(u?int|float)(\d+)", text):
        return Type("float" if number[1] == "float" else "int" if number[1] == "int" else "uint", int(number[2]))
    return BOOL if text == "bool" else Type("other", name=text)


def arithmetic(op: str, a: Type, b: Type) -> Type:
    """The type of an operation on two integers: numba widens both to 64 bits."""
    if not (a.integer and b.integer) or op in ("/", "**"):
        return UNKNOWN
    return Type("uint" if a.kind == "uint" and (b.kind == "uint" or op in ("<<", ">>")) else "int", 64)


class Program:
    """Lowers a kernel and the device functions that it calls."""

    def __init__(self, types: Mapping[Span, tuple[str, ...]], outer: Outer) -> None:
        self.types, self.outer = types, outer
        self._functions: dict[ast.FunctionDef, Function] = {}

    def function(self, source: Source, node: ast.FunctionDef) -> Function:
        if node not in self._functions:
            lowering = _Lowering(self, source, node)
            self._functions[node] = lowering.header()
            self._functions[node].body = lowering.block(node.body, node)
        return self._functions[node]


class _Lowering:
    """Has one method for each kind of syntax that matters, named after its `ast` class."""

    def __init__(self, program: Program, source: Source, function: ast.FunctionDef) -> None:
        self._program, self._source, self._function = program, source, function
        self._unit = MappedText.of(source)
        self._locals = {name: Variable(name, "local") for name in local_names(function)}

    def _node(self, kind: Kind, syntax: ast.AST, children: Iterable[Node] = (), **more: Any) -> Node:
        inferred = self._program.types.get(span_of(self._source, syntax), ())
        more.setdefault("type", parse_type(inferred[0]) if len(inferred) == 1 else UNKNOWN)
        return Node(kind, self._unit, *bounds(self._source.lines, syntax), list(children), **more)

    def header(self) -> Function:
        node, parameters = self._function, []
        for each in (*node.args.posonlyargs, *node.args.args):
            variable = self._locals[each.arg]
            variable.role, variable.declaration = "parameter", self._node("name", each, variable=variable)
            variable.type = variable.declaration.type
            parameters.append(variable)
        whole, text = definition_span(self._source, node), self._source.plain
        parts = [each for each in ast.walk(node.args) if isinstance(each, ast.arg | ast.expr)]
        name = name_span(self._source, node)
        start = name.end if name.text == "lambda" else text.index("(", name.end)
        last = max((span_of(self._source, each).end for each in parts), default=start + 1)
        closing = re.compile(r"(?:#[^\r\n]*|[^)])*\)").match(text, last)
        parameter_list = Node("list", self._unit, start, closing.end() if closing else last)
        definition = Node("other", self._unit, whole.start, whole.end)
        return Function(node.name, parameters, self.block([], node), definition, parameter_list)

    def block(self, statements: list[ast.stmt], owner: ast.AST) -> Node:
        parts = [self.lower(statement) for statement in statements]
        end = span_of(self._source, owner).end
        return Node(
            "block",
            self._unit,
            parts[0].start if parts else end,
            parts[-1].end if parts else end,
            parts,
            implied=not parts,
        )

    def lower(self, syntax: ast.AST) -> Node:
        handler: Callable[[Any], Node] | None = getattr(self, f"_{type(syntax).__name__.lower()}", None)
        if handler:
            return handler(syntax)
        parts = (child for child in ast.iter_child_nodes(syntax) if isinstance(child, ast.expr | ast.stmt))
        return self._node("other", syntax, map(self.lower, parts), op=type(syntax).__name__)

    def _outer(self, syntax: ast.AST) -> str | Variable | Definition | None:
        name = dotted_name(syntax)
        return (
            self._program.outer(self._function, name) if name and name.partition(".")[0] not in self._locals else None
        )

    def _name(self, syntax: ast.Name | ast.Attribute) -> Node:
        meaning = self._locals.get(dotted_name(syntax)) or self._outer(syntax)
        if isinstance(meaning, str) and (builtin := _BUILTIN.search(meaning)):
            return self._node("builtin", syntax, op=builtin[0])
        if not isinstance(meaning, Variable) and isinstance(syntax, ast.Attribute) and not isinstance(meaning, str):
            return self._node("member", syntax, [self.lower(syntax.value)], op=syntax.attr)
        node = self._node("name", syntax, op=dotted_name(syntax))
        if isinstance(meaning, Variable):
            node.variable, node.value = meaning, meaning.value
            meaning.uses.append(node)
            meaning.type = node.type if meaning.type == UNKNOWN else meaning.type
        return node

    _attribute = _name

    def _constant(self, syntax: ast.Constant) -> Node:
        return (
            self._node("number", syntax, value=syntax.value)
            if isinstance(syntax.value, int | float)
            else self._node("other", syntax)
        )

    def _binary(self, syntax: ast.AST, op: ast.AST, a: Node, b: Node, **more: Any) -> Node:
        node = self._node("binary", syntax, [a, b], op=_SIGNS.get(type(op), "?"), **more)
        if a.value is not None and b.value is not None:
            folded = {"+": a.value + b.value, "-": a.value - b.value, "*": a.value * b.value}
            folded |= {"//": a.value // b.value, "%": a.value % b.value, "/": a.value / b.value} if b.value else {}
            if isinstance(a.value, int) and isinstance(b.value, int) and 0 <= b.value < 64:
                folded |= {"<<": a.value << b.value, ">>": a.value >> b.value, "**": a.value**b.value}
            elif node.op == "**" and (node.type.kind == "float" or isinstance(a.value, float)) and a.value > 0:
                with contextlib.suppress(OverflowError):
                    folded["**"] = math.pow(a.value, b.value)
            node.value = folded.get(node.op)
        return node

    def _binop(self, syntax: ast.BinOp) -> Node:
        return self._binary(syntax, syntax.op, self.lower(syntax.left), self.lower(syntax.right))

    def _chain(self, syntax: ast.AST, op: ast.AST, parts: list[Node]) -> Node:
        return (
            parts[0]
            if len(parts) == 1
            else self._binary(syntax, op, self._chain(syntax, op, parts[:-1]), parts[-1], type=BOOL)
        )

    def _boolop(self, syntax: ast.BoolOp) -> Node:
        return self._chain(syntax, syntax.op, [self.lower(value) for value in syntax.values])

    def _compare(self, syntax: ast.Compare) -> Node:
        parts = []
        for at, (op, left, right) in enumerate(
            zip(syntax.ops, [syntax.left, *syntax.comparators], syntax.comparators, strict=False)
        ):
            again = self.lower(left)  # the middle of `a < b < c` stands in both comparisons, and is edited in one
            for each in again.walk():
                each.implied |= at > 0
            parts.append(self._binary(syntax, op, again, self.lower(right), type=BOOL))
        return self._chain(syntax, ast.And(), parts)

    def _unaryop(self, syntax: ast.UnaryOp) -> Node:
        operand, op = self.lower(syntax.operand), _SIGNS[type(syntax.op)]
        value = -operand.value if op == "-" and operand.value is not None else None
        return self._node("unary", syntax, [operand], op=op, value=value)

    def _ifexp(self, syntax: ast.IfExp) -> Node:
        return self._node("select", syntax, map(self.lower, (syntax.test, syntax.body, syntax.orelse)))

    def _tuple(self, syntax: ast.Tuple) -> Node:
        return self._node("list", syntax, map(self.lower, syntax.elts))

    def _subscript(self, syntax: ast.Subscript) -> Node:
        indices = syntax.slice.elts if isinstance(syntax.slice, ast.Tuple) else [syntax.slice]
        node = self._node("index", syntax, map(self.lower, (syntax.value, *indices)))
        if node.type == UNKNOWN and not isinstance(syntax.ctx, ast.Load):
            node.type = node.children[0].type.element or UNKNOWN
        return node

    def _call(self, syntax: ast.Call) -> Node:
        meaning = self._outer(syntax.func)
        name = meaning if isinstance(meaning, str) else dotted_name(syntax.func)
        arguments = [self.lower(each) for each in (*syntax.args, *(keyword.value for keyword in syntax.keywords))]
        if _CAST.fullmatch(name) and len(arguments) == 1:
            node = self._node("cast", syntax, arguments, detail=self._node("other", syntax.func))
            node.value = arguments[0].value if node.type.integer == isinstance(arguments[0].value, int) else None
            return node
        if name.endswith(("cuda.grid", "cuda.gridsize", "jit.grid", "jit.gridsize")):
            return self._node("builtin", syntax, op=name.rpartition(".")[2] + ".x")
        if meaning is None and isinstance(syntax.func, ast.Attribute):
            return self._node("call", syntax, [self.lower(syntax.func.value), *arguments], op=f".{syntax.func.attr}")
        node = self._node("call", syntax, arguments, op=name.removeprefix("builtins."))
        if isinstance(meaning, tuple):
            node.callee = self._program.function(*meaning)
            node.callee.calls.append(node)
            by_name = {parameter.name: parameter for parameter in node.callee.parameters}
            receivers = [
                *node.callee.parameters[: len(syntax.args)],
                *(by_name.get(str(k.arg)) for k in syntax.keywords),
            ]
            for parameter, argument in zip(receivers, arguments, strict=False):
                if parameter:
                    parameter.sources.append(argument)
        return node

    def _store(self, syntax: ast.AST, target: ast.expr, value: Node, op: str = "=") -> Node:
        if isinstance(target, ast.Tuple | ast.List):
            return self._unpack(syntax, target.elts, value)
        place = self.lower(target)
        node = self._node("assign", syntax, [place, value], op=op)
        node.type = place.type if node.type == UNKNOWN else node.type
        if variable := place.variable:
            variable.declaration = variable.declaration or place
            variable.sources.append(node)
            if value.kind == "call" and value.op.endswith((".local.array", ".shared.array")) and value.children:
                shape = value.children[0].children if value.children[0].kind == "list" else value.children[:1]
                variable.shape = tuple(each.value if isinstance(each.value, int) else None for each in shape)
                variable.qualifiers = frozenset({"__shared__"} if ".shared." in value.op else ())
        return node

    def _unpack(self, syntax: ast.AST, targets: list[ast.expr], value: Node) -> Node:
        def implied(kind: Kind, op: str, children: Iterable[Node] = ()) -> Node:
            return Node(
                kind,
                self._unit,
                value.start,
                value.end,
                list(children),
                op,
                value.type.element or UNKNOWN,
                implied=True,
            )

        if value.kind == "list" and len(value.children) == len(targets):
            parts = value.children
        elif value.kind == "builtin":
            parts = [implied("builtin", value.op[:-1] + axis) for axis, _ in zip("xyz", targets, strict=False)]
        else:  # one evaluation, into a variable of its own that the targets then read
            whole, parts = Variable(value.text, "local", value.type), []
            for at in range(len(targets) + 1):
                name = implied("name", "")
                name.variable, name.type = whole, value.type
                whole.uses.append(name)
                position = Node("number", self._unit, value.start, value.start, type=INT64, value=at - 1, implied=True)
                parts.append(
                    implied("index", "", [name, position])
                    if at
                    else self._node("assign", syntax, [name, value], op="=")
                )
            whole.sources.append(parts[0])
            return self._node(
                "block",
                syntax,
                [parts[0], *(self._store(syntax, *pair) for pair in zip(targets, parts[1:], strict=True))],
            )
        return self._node("block", syntax, [self._store(syntax, *pair) for pair in zip(targets, parts, strict=False)])

    def _assign(self, syntax: ast.Assign) -> Node:
        parts = [self._store(syntax, target, self.lower(syntax.value)) for target in syntax.targets]
        for each in (node for part in parts[1:] for node in part.children[-1].walk()):
            each.implied = True
        return parts[0] if len(parts) == 1 else self._node("block", syntax, parts)

    def _annassign(self, syntax: ast.AnnAssign) -> Node:
        return (
            self._store(syntax, syntax.target, self.lower(syntax.value))
            if syntax.value
            else self._node("block", syntax)
        )

    def _augassign(self, syntax: ast.AugAssign) -> Node:
        return self._store(syntax, syntax.target, self.lower(syntax.value), _SIGNS.get(type(syntax.op), "?") + "=")

    def _expr(self, syntax: ast.Expr) -> Node:
        return self._node("block", syntax, [self.lower(syntax.value)], op=";", type=UNKNOWN)

    def _if(self, syntax: ast.If) -> Node:
        return self._node(
            "if", syntax, [self.lower(syntax.test), self.block(syntax.body, syntax), self.block(syntax.orelse, syntax)]
        )

    def _while(self, syntax: ast.While) -> Node:
        parts = [
            self.block([], syntax),
            self.lower(syntax.test),
            self.block([], syntax),
            self.block(syntax.body + syntax.orelse, syntax),
        ]
        return self._node("loop", syntax, parts, op="while")

    def _for(self, syntax: ast.For) -> Node:
        """`for i in range(a, b, c)` becomes `for (i = a; i < b; i += c)`; any other iterable is the start's value."""
        iterable = self.lower(syntax.iter)

        def number(value: int) -> Node:
            return self._node("number", syntax.iter, type=INT64, value=value, implied=True)

        if (
            iterable.kind == "call"
            and iterable.op == "range"
            and iterable.children
            and isinstance(syntax.target, ast.Name)
        ):
            given = iterable.children
            first, stop, step = (number(0), given[0], number(1)) if len(given) == 1 else (*given, number(1))[:3]
            start, advance = (
                self._store(syntax.iter, syntax.target, first),
                self._store(syntax.iter, syntax.target, step, "+="),
            )
            counter = self.lower(syntax.target)
            test = self._binary(
                syntax.iter, ast.Gt() if (step.value or 0) < 0 else ast.Lt(), counter, stop, type=BOOL, implied=True
            )
            start.type = advance.type = counter.type
            start.implied = advance.implied = counter.implied = advance.children[0].implied = True
        else:
            element = self._node("index", syntax.iter, [iterable], type=iterable.type.element or UNKNOWN, implied=True)
            start, test, advance = (
                self._store(syntax.iter, syntax.target, element),
                self.block([], syntax),
                self.block([], syntax),
            )
        return self._node(
            "loop", syntax, [start, test, advance, self.block(syntax.body + syntax.orelse, syntax)], op="for"
        )

    def _return(self, syntax: ast.Return | ast.Break | ast.Continue) -> Node:
        value = getattr(syntax, "value", None)
        return self._node("jump", syntax, [self.lower(value)] if value else [], op=type(syntax).__name__.lower())

    _break = _continue = _return
