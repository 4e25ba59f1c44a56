"""Turns the syntax of one C++ function into the shared tree, with declared types and constant values."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from kernelsight.model.mapped import MappedText
from kernelsight.model.tree import (
    BOOL,
    COMPARISONS,
    FLOAT32,
    INT32,
    UINT32,
    UINT64,
    UNKNOWN,
    Function,
    Kind,
    Node,
    Type,
    Variable,
)
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declarator, Declared, last_name, take_apart
from kernelsight.syntax.cpp.text import Syntax, find, words

if TYPE_CHECKING:
    from kernelsight.syntax.cpp.names import Resolver

Meaning = Variable | Type

_BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_PRAGMA = re.compile(r"#[ \t]*pragma[ \t]+unroll\b[ \t]*([^\r\n]*?)(?=\s*(?://[^\r\n]*\s*)*\Z)")
_MATHS = """sqrt rsqrt cbrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh
    erf erfc pow fabs fmin fmax fmod floor ceil round rint trunc fma hypot""".split()


class Lowering:
    """Has one method for each kind of syntax that matters, named as in the grammar."""

    def __init__(self, resolver: Resolver, unit: MappedText, names: ChainMap[str, Meaning] | None = None) -> None:
        self._resolver, self._unit = resolver, unit
        self.names: ChainMap[str, Meaning] = ChainMap() if names is None else names

    def _node(self, kind: Kind, syntax: Syntax, children: Iterable[Node] = (), **more: Any) -> Node:
        return Node(kind, self._unit, syntax.start_byte, syntax.end_byte, list(children), **more)

    def _part(self, syntax: Syntax, field: str) -> Node:
        part = syntax.child_by_field_name(field)
        return (
            self.expression(part) if part else Node("block", self._unit, syntax.end_byte, syntax.end_byte, implied=True)
        )

    def _alias(self, name: str) -> Type | None:
        own = self.names.get(name)
        return own if isinstance(own, Type) else None if own else self._resolver.alias(name)

    def _type(self, syntax: Syntax | None) -> Type:
        return types.parse_type(words(syntax), self._alias)

    def header(self, declared: Declared) -> Function:
        parameters = [
            self.variable(p, take_apart(p.child_by_field_name("declarator")), "parameter") for p in declared.parameters
        ]
        assert declared.declarator.parameters
        returned = types.pointer_to(self._type(declared.node.child_by_field_name("type")), declared.declarator.pointers)
        definition = self._node("other", declared.outer, type=returned)
        parameter_list = self._node("list", declared.declarator.parameters)
        return Function(declared.name, parameters, self._node("block", declared.node), definition, parameter_list)

    def variable(self, declaration: Syntax, declarator: Declarator, role: Any) -> Variable:
        specifier = declaration.child_by_field_name("type")
        first = declaration.child_by_field_name("declarator") or declaration
        before = self._unit[declaration.start_byte : first.start_byte].split()
        variable = Variable(
            words(declarator.name),
            role,
            types.pointer_to(self._type(specifier), declarator.pointers + len(declarator.extents)),
            qualifiers=frozenset(before + ["&"] * declarator.reference),
        )
        extents = [extent and self.expression(extent) for extent in declarator.extents]
        variable.shape = tuple(each.value if each and isinstance(each.value, int) else None for each in extents)
        if declarator.name:
            variable.declaration = self._node(
                "name", declarator.name, filter(None, extents), variable=variable, type=variable.type
            )
            self.names[variable.name] = variable
        if specifier and len(declaration.children_by_field_name("declarator")) == 1:
            variable.type_node = self._node("other", specifier)
        return variable

    def initialise(self, variable: Variable, declarator: Declarator) -> Node | None:
        if declarator.value is None or declarator.name is None:
            return None
        value = self.expression(declarator.value)
        if value.kind == "list" and len(value.children) == 1 and variable.type.kind not in ("array", "other"):
            value = value.children[0]
        if variable.type.name == "auto" or (variable.type.element or UNKNOWN).name == "auto":
            variable.type = value.type
        if variable.qualifiers & {"const", "constexpr"} and variable.type.kind != "array":
            variable.value = types.convert(value.value, variable.type)
        if declarator.reference and value.variable and "const" not in variable.qualifiers:
            value.variable.escapes = True
        target = self._use(declarator.name, variable)
        variable.sources.append(
            Node("assign", self._unit, target.start, declarator.value.end_byte, [target, value], "=", variable.type)
        )
        return variable.sources[-1]

    def _use(self, syntax: Syntax, variable: Variable | None) -> Node:
        node = self._node("name", syntax, op=words(syntax), variable=variable)
        if variable:
            node.type, node.value = variable.type, variable.value
            variable.uses.append(node)
        return node

    def statement(self, syntax: Syntax | None) -> Node:
        assert syntax
        return self.expression(syntax)

    def expression(self, syntax: Syntax) -> Node:
        handler: Callable[[Syntax], Node] | None = getattr(self, f"_{syntax.type}", None)
        if handler:
            return handler(syntax)
        return self._node("other", syntax, map(self.expression, syntax.named_children), op=syntax.type)

    def template_argument(self, syntax: Syntax) -> Node:
        """The grammar cannot tell a lone name's value from a type."""
        name = words(syntax)
        variable = self.names.get(name) or (
            None if self._alias(name) and not self._constant(name) else self._resolver.outer(name)
        )
        if isinstance(variable, Variable):
            return self._use(syntax, variable)
        if syntax.type == "type_descriptor" or syntax.type.endswith(("_type", "type_identifier", "type_specifier")):
            return self._node("other", syntax, op="type", type=self._type(syntax))
        return self.expression(syntax)

    def _constant(self, name: str) -> bool:
        variable = self._resolver.outer(name)
        return variable is not None and variable.value is not None

    # Statements

    def _scoped(self, lower: Callable[[], Node]) -> Node:
        self.names = self.names.new_child()
        node = lower()
        self.names = self.names.parents
        return node

    def _compound_statement(self, syntax: Syntax) -> Node:
        return self._scoped(lambda: self._node("block", syntax, map(self.expression, syntax.named_children)))

    def _expression_statement(self, syntax: Syntax) -> Node:
        return self._node("block", syntax, map(self.expression, syntax.named_children), op=";")

    _else_clause = _expression_statement

    def _condition_clause(self, syntax: Syntax) -> Node:
        parts = [self.expression(child) for child in syntax.named_children]
        return parts[0] if len(parts) == 1 else self._node("other", syntax, parts)

    def _declaration(self, syntax: Syntax) -> Node:
        parts = []
        for declarator in map(take_apart, syntax.children_by_field_name("declarator")):
            if declarator.parameters:  # `dim3 block(a, b);` reads as a function's declaration
                declarator = declarator._replace(value=declarator.parameters)
            variable = self.variable(syntax, declarator, "local")
            parts += [variable.declaration if variable.shape else None, self.initialise(variable, declarator)]
        return self._node("block", syntax, filter(None, parts), op=";")

    def _alias_declaration(self, syntax: Syntax) -> Node:
        name = syntax.child_by_field_name("name") or syntax.child_by_field_name("declarator")
        self.names[words(name)] = self._type(syntax.child_by_field_name("type"))
        return self._node("block", syntax)

    _type_definition = _alias_declaration

    def _if_statement(self, syntax: Syntax) -> Node:
        fields = ("condition", "consequence", "alternative")
        return self._scoped(lambda: self._node("if", syntax, [self._part(syntax, field) for field in fields]))

    def _for_statement(self, syntax: Syntax) -> Node:
        fields, keyword = ("initializer", "condition", "update", "body"), words(syntax.children[0])
        loop = self._scoped(
            lambda: self._node("loop", syntax, [self._part(syntax, field) for field in fields], op=keyword)
        )
        if pragma := _PRAGMA.search(self._unit, max(0, syntax.start_byte - 300), syntax.start_byte):
            count = self._resolver.expression(pragma[1], self.names) if pragma[1] else None
            loop.detail = Node("other", self._unit, *pragma.span(), op=pragma[1], value=count.value if count else None)
        return loop

    _while_statement = _do_statement = _for_statement

    def _return_statement(self, syntax: Syntax) -> Node:
        return self._node("jump", syntax, map(self.expression, syntax.named_children), op=words(syntax.children[0]))

    _break_statement = _continue_statement = _return_statement

    # Expressions

    def _identifier(self, syntax: Syntax) -> Node:
        name = words(last_name(syntax))
        own = self.names.get(name) if syntax.type != "qualified_identifier" else None
        if name == "warpSize" and own is None:
            return self._node("builtin", syntax, op=name, type=INT32, value=32)
        return self._use(syntax, own if isinstance(own, Variable) else self._resolver.outer(name))

    _qualified_identifier = _identifier

    def _parameter_declaration(self, syntax: Syntax) -> Node:
        if declarator := syntax.child_by_field_name("declarator"):  # a lambda's
            return self.variable(syntax, take_apart(declarator), "parameter").declaration or self._node("other", syntax)
        return self._identifier(syntax)

    def _number_literal(self, syntax: Syntax) -> Node:
        kind, value = types.literal(words(syntax))
        return self._node("number", syntax, type=kind, value=value)

    def _true(self, syntax: Syntax) -> Node:
        return self._node("number", syntax, type=BOOL, value=int(syntax.type == "true"))

    _false = _true

    def _parenthesized_expression(self, syntax: Syntax) -> Node:
        if len(syntax.named_children) != 1:
            return self._node("other", syntax, map(self.expression, syntax.named_children))
        node = self.expression(syntax.named_children[0])
        node.start, node.end, node.grouped = syntax.start_byte, syntax.end_byte, True
        return node

    def _argument_list(self, syntax: Syntax) -> Node:
        return self._node("list", syntax, map(self.expression, syntax.named_children))

    _initializer_list = _parameter_list = _kernel_call_syntax = _argument_list

    def _binary_expression(self, syntax: Syntax) -> Node:
        op, a, b = (
            words(syntax.child_by_field_name("operator")),
            self._part(syntax, "left"),
            self._part(syntax, "right"),
        )
        common = types.arithmetic(op, a.type, b.type)
        kind = BOOL if op in COMPARISONS or op in ("&&", "||") else common
        value = types.fold(op, types.convert(a.value, common), types.convert(b.value, common))
        return self._node("binary", syntax, [a, b], op=op, type=kind, value=types.convert(value, kind))

    def _unary_expression(self, syntax: Syntax) -> Node:
        op, operand = words(syntax.child_by_field_name("operator")), self._part(syntax, "argument")
        kind = BOOL if op == "!" else types.promoted(operand.type)
        folded = types.fold(*{"-": ("-", 0), "+": ("+", 0), "!": ("==", 0)}.get(op, ("^", -1)), operand.value)
        return self._node("unary", syntax, [operand], op=op, type=kind, value=types.convert(folded, kind))

    def _pointer_expression(self, syntax: Syntax) -> Node:
        operand = self._part(syntax, "argument")
        if words(syntax.child_by_field_name("operator")) == "*":
            return self._node("index", syntax, [operand], type=operand.type.element or UNKNOWN)
        if operand.variable:
            operand.variable.escapes = True
        return self._node("unary", syntax, [operand], op="&", type=types.pointer_to(operand.type))

    def _subscript_expression(self, syntax: Syntax) -> Node:
        base, indices = self._part(syntax, "argument"), syntax.child_by_field_name("indices")
        parts = [base, *map(self.expression, indices.named_children if indices else ())]
        return self._node("index", syntax, parts, type=base.type.element or UNKNOWN)

    def _field_expression(self, syntax: Syntax) -> Node:
        owner, name = words(syntax.child_by_field_name("argument")), words(syntax.child_by_field_name("field"))
        if owner in _BUILTINS and owner not in self.names:
            return self._node("builtin", syntax, op=f"{owner}.{name}", type=UINT32)
        base = self._part(syntax, "argument")
        return self._node(
            "member", syntax, [base], op=name, type=self._resolver.member(base.type.element or base.type, name)
        )

    def _conditional_expression(self, syntax: Syntax) -> Node:
        test, a, b = (self._part(syntax, field) for field in ("condition", "consequence", "alternative"))
        kind = a.type if a.type == b.type else types.arithmetic("?", a.type, b.type)
        value = None if test.value is None else types.convert((a if test.value else b).value, kind)
        return self._node("select", syntax, [test, a, b], type=kind, value=value)

    def _assign(self, syntax: Syntax, op: str, target: Node, value: Node) -> Node:
        node = self._node("assign", syntax, [target, value], op=op, type=target.type)
        if target.variable:
            target.variable.sources.append(node)
        return node

    def _assignment_expression(self, syntax: Syntax) -> Node:
        op = words(syntax.child_by_field_name("operator"))
        return self._assign(syntax, op, self._part(syntax, "left"), self._part(syntax, "right"))

    def _update_expression(self, syntax: Syntax) -> Node:
        one = self._node("number", syntax, type=INT32, value=1, implied=True)
        return self._assign(
            syntax, words(syntax.child_by_field_name("operator"))[0] + "=", self._part(syntax, "argument"), one
        )

    def _sizeof_expression(self, syntax: Syntax) -> Node:
        inner = words(syntax).removeprefix("sizeof").strip(" ()")
        variable = self.names.get(inner)
        kind = variable.type if isinstance(variable, Variable) else types.parse_type(inner, self._alias)
        return self._node(
            "number", syntax, type=UINT64, value=kind.bits // 8 if kind.bits and kind.kind != "array" else None
        )

    def _cast(self, syntax: Syntax, written: Syntax, operand: Node) -> Node:
        kind = self._type(written)
        value = None if kind == UNKNOWN else types.convert(operand.value, kind)
        return self._node("cast", syntax, [operand], type=kind, value=value, detail=self._node("other", written))

    def _cast_expression(self, syntax: Syntax) -> Node:
        return self._cast(syntax, syntax.child_by_field_name("type") or syntax, self._part(syntax, "value"))

    def _call_expression(self, syntax: Syntax) -> Node:
        function, listed = syntax.child_by_field_name("function") or syntax, syntax.child_by_field_name("arguments")
        name = words(last_name(function))
        arguments = [self.expression(each) for each in (listed.named_children if listed else ())]
        template = next(
            (each for each in find(function, "template_argument_list") if each.end_byte == function.end_byte), None
        )
        if len(arguments) == 1 and name.endswith("_cast") and template and template.named_children:
            return self._cast(syntax, template.named_children[0], arguments[0])
        if len(arguments) == 1 and function.type != "field_expression" and self._type(function).kind != "other":
            return self._cast(syntax, function, arguments[0])
        detail = template and self._node("list", template, map(self.template_argument, template.named_children))
        if launch := next((child for child in syntax.children if child.type == "kernel_call_syntax"), None):
            return self._node("launch", syntax, [self.expression(launch), *arguments], op=name, detail=detail)
        method = function.type == "field_expression"
        callee = None if method else self._resolver.callee(name, detail.children if detail else (), arguments)
        receiver = [self._part(function, "argument")] if method else []
        node = self._node(
            "call", syntax, receiver + arguments, op=f".{name}" if method else name, callee=callee, detail=detail
        )
        if callee:
            node.type = callee.definition.type
            callee.calls.append(node)
            for parameter, argument in zip(callee.parameters, arguments, strict=False):
                parameter.sources.append(argument)
                if argument.variable and "&" in parameter.qualifiers and "const" not in parameter.qualifiers:
                    argument.variable.escapes = True
        elif not method and arguments:
            node.type = _library_type(name, [argument.type for argument in arguments])
            node.value = types.fold(name, arguments[0].value, arguments[-1].value) if name in ("min", "max") else None
        return node


def _library_type(name: str, arguments: list[Type]) -> Type:
    common = types.arithmetic(name, arguments[0], arguments[-1])
    if name in ("min", "max", "abs"):
        return common
    if name in _MATHS:
        return Type("float", 64) if common.integer else common
    if name.removeprefix("__").removesuffix("f") in _MATHS or name in (
        "__fdividef",
        "__half2float",
        "__bfloat162float",
    ):
        return FLOAT32
    if name.startswith("__shfl") and len(arguments) > 1:
        return arguments[1]
    return arguments[0].element or UNKNOWN if name.startswith(("atomic", "__ld")) else UNKNOWN
