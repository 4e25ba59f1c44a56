"""Turns the syntax of one C++ function into the shared tree, with declared types and constant values."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from kernelsight.model.mapped import MappedText
from kernelsight.model.tree import (
    BOOL,
    COMPARISONS,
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
from kernelsight.syntax.cpp import library, types
from kernelsight.syntax.cpp.declarations import Declarator, Declared, last_name, parameter_name, take_apart
from kernelsight.syntax.cpp.macros import Expanded, is_grouped, macro_arguments, may_regroup
from kernelsight.syntax.cpp.text import Syntax, as_arguments, find, split_arguments, words

if TYPE_CHECKING:
    from kernelsight.syntax.cpp.names import Resolver

Meaning = Variable | Type

_BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_PRAGMA = re.compile(r"#[ \t]*pragma[ \t]+unroll\b[ \t]*([^\r\n]*?)(?=\s*(?://[^\r\n]*\s*)*\Z)")


class Lowering:
    """Has one method for each kind of syntax that matters, named as in the grammar."""

    def __init__(
        self,
        resolver: Resolver,
        unit: MappedText,
        names: ChainMap[str, Meaning] | None = None,
        scope: tuple[str, ...] = (),
        record: Type = UNKNOWN,
        phantom: bool = False,
    ) -> None:
        """`record` is the class whose member is read. A `phantom` text stands in no file."""
        self.resolver, self._unit, self.scope, self.record, self._phantom = resolver, unit, scope, record, phantom
        self.names: ChainMap[str, Meaning] = ChainMap() if names is None else names

    def _node(self, kind: Kind, syntax: Syntax, children: Iterable[Node] = (), **more: Any) -> Node:
        return Node(kind, self._unit, syntax.start_byte, syntax.end_byte, list(children), **more)

    def _part(self, syntax: Syntax, field: str) -> Node:
        part = syntax.child_by_field_name(field)
        return (
            self.expression(part) if part else Node("block", self._unit, syntax.end_byte, syntax.end_byte, implied=True)
        )

    def _alias(self, name: str) -> Type | None:
        if re.fullmatch(r"\w+", name):
            own = self.names.get(name)
            return own if isinstance(own, Type) else None if own else self.resolver.alias(name, self.scope, self.record)
        if member := re.fullmatch(r"(.+?)\s*::\s*(\w+)", name):
            owner = self.type_of(member[1])
            return UNKNOWN if owner == UNKNOWN else self.resolver.member_alias(owner, member[2])
        if instance := re.fullmatch(r"([\w:]+)\s*<(.*)>", name):
            return Type("other", name=f"{instance[1]}<{', '.join(map(self._spelt, split_arguments(instance[2])))}>")
        inner = self.resolver.expression(name[8:], self) if name.startswith("decltype(") else None
        return inner.type if inner else None

    def _spelt(self, argument: str) -> str:
        """A class template's argument, free of local names; `?` where it is not known."""
        constant = self.resolver.expression(argument, self)
        if constant and (constant.value is not None or constant.variable):
            return "?" if constant.value is None else str(constant.value)
        return types.name_of(self.type_of(argument)) or "?"

    def type_of(self, text: str) -> Type:
        return types.parse_type(text, self._alias)

    def _type(self, syntax: Syntax | None) -> Type:
        return self.type_of(words(syntax))

    def _outer(self, name: str, qualifier: str = "") -> Variable | None:
        if not qualifier:
            return self.resolver.outer(name, self.scope, self.record)
        owner = self.type_of(qualifier)
        return self.resolver.outer(name, self.scope, owner, owner.name.partition("<")[0] or "?")

    def bind(self, parameters: Sequence[Syntax], given: Sequence[Node | None], unit: MappedText | None = None) -> None:
        """Give template parameters, which stand in `unit`, their arguments. Those without are unknown."""
        reader = Lowering(self.resolver, self._unit if unit is None else unit, self.names, self.scope)
        for parameter, argument in zip_longest(parameters, given[: len(parameters)]):
            if "type_parameter" in parameter.type:
                self.names[words(parameter_name(parameter))] = argument.type if argument else UNKNOWN
            else:
                variable = reader.variable(
                    parameter, take_apart(parameter.child_by_field_name("declarator")), "template"
                )
                variable.value = argument.value if argument else None
                variable.sources += [argument] if argument else []

    def returned(self, declared: Declared) -> Type:
        return types.pointer_to(self._type(declared.node.child_by_field_name("type")), declared.declarator.pointers)

    def header(self, declared: Declared) -> Function:
        parameters = [
            self.variable(p, take_apart(p.child_by_field_name("declarator")), "parameter") for p in declared.parameters
        ]
        assert declared.declarator.parameters
        definition = self._node("other", declared.outer, type=self.returned(declared))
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
            variable.uses += [] if self._phantom else [node]
        else:
            node.type = library.constant_type(node.op)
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
        qualifier, _, last = name.rpartition("::")
        outer = self._outer(last, qualifier)
        variable = self.names.get(name) or (
            outer if outer and (outer.value is not None or outer.role != "macro") else None
        )
        if isinstance(variable, Variable):
            return self._use(syntax, variable)
        if "(" in name and (constant := self.resolver.expression(name, self)) and constant.value is not None:
            return self._node(
                "other", syntax, type=constant.type, value=constant.value
            )  # a macro's call reads as a type
        if syntax.type == "type_descriptor" or syntax.type.endswith(("_type", "type_identifier", "type_specifier")):
            return self._node("other", syntax, op="type", type=self._type(syntax))
        return self.expression(syntax)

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
                declarator = declarator._replace(value=as_arguments(declarator.parameters) or declarator.parameters)
            elif value := syntax.child_by_field_name("value"):  # in a condition
                declarator = declarator._replace(value=value)
            variable = self.variable(syntax, declarator, "local")
            parts += [variable.declaration if variable.shape else None, self.initialise(variable, declarator)]
        return self._node("block", syntax, filter(None, parts), op=";")

    def _alias_declaration(self, syntax: Syntax) -> Node:
        self.names[words(syntax.child_by_field_name("name"))] = self._type(syntax.child_by_field_name("type"))
        return self._node("block", syntax)

    def _type_definition(self, syntax: Syntax) -> Node:
        for each in map(take_apart, syntax.children_by_field_name("declarator")):
            kind = types.pointer_to(self._type(syntax.child_by_field_name("type")), each.pointers + len(each.extents))
            self.names[words(each.name)] = UNKNOWN if each.parameters else kind
        return self._node("block", syntax)

    def _lambda_expression(self, syntax: Syntax) -> Node:
        return self._scoped(
            lambda: self._node("other", syntax, map(self.expression, syntax.named_children), op=syntax.type)
        )

    def _for_range_loop(self, syntax: Syntax) -> Node:
        def lower() -> Node:
            items = self._part(syntax, "right")
            variable = self.variable(syntax, take_apart(syntax.child_by_field_name("declarator")), "local")
            variable.type = items.type.element or UNKNOWN if variable.type.name == "auto" else variable.type
            variable.escapes = True
            return self._node("other", syntax, [items, self._part(syntax, "body")], op=syntax.type)

        return self._scoped(lower)

    def _gnu_asm_output_operand(self, syntax: Syntax) -> Node:
        target = self._part(syntax, "value")
        if target.variable:
            target.variable.escapes = True
        return self._node("other", syntax, [target], op=syntax.type)

    def _if_statement(self, syntax: Syntax) -> Node:
        fields = ("condition", "consequence", "alternative")
        return self._scoped(lambda: self._node("if", syntax, [self._part(syntax, field) for field in fields]))

    def _for_statement(self, syntax: Syntax) -> Node:
        fields, keyword = ("initializer", "condition", "update", "body"), words(syntax.children[0])
        loop = self._scoped(
            lambda: self._node("loop", syntax, [self._part(syntax, field) for field in fields], op=keyword)
        )
        if pragma := _PRAGMA.search(self._unit, max(0, syntax.start_byte - 300), syntax.start_byte):
            count = self.resolver.expression(pragma[1], self) if pragma[1] else None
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
        return self._use(
            syntax, own if isinstance(own, Variable) else self._outer(name, words(syntax).rpartition("::")[0])
        )

    _qualified_identifier = _identifier

    def _parameter_declaration(self, syntax: Syntax) -> Node:
        if declarator := syntax.child_by_field_name("declarator"):  # a lambda's
            return self.variable(syntax, take_apart(declarator), "parameter").declaration or self._node("other", syntax)
        return self._identifier(syntax)

    def _number_literal(self, syntax: Syntax) -> Node:
        kind, value = types.literal(words(syntax))
        return self._node("number", syntax, type=kind, value=value)

    def _char_literal(self, syntax: Syntax) -> Node:
        text = words(syntax)
        return self._node("number", syntax, type=Type("int", 8), value=ord(text[1]) if len(text) == 3 else None)

    def _compound_literal_expression(self, syntax: Syntax) -> Node:
        kind, parts = self._type(syntax.child_by_field_name("type")), self._part(syntax, "value")
        return self._node("call", syntax, parts.children, op=words(syntax.child_by_field_name("type")), type=kind)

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
        if op == ">>" and a.text.endswith("cin") and b.variable:
            b.variable.escapes = True
        if may_regroup(op, a, b):
            return Expanded("binary", self._unit, syntax.start_byte, syntax.end_byte, [a, b], op, kind, bare="?")
        value = types.fold(op, types.convert(a.value, common), types.convert(b.value, common))
        return self._node("binary", syntax, [a, b], op=op, type=kind, value=types.convert(value, kind))

    def _unary_expression(self, syntax: Syntax) -> Node:
        op, operand = words(syntax.child_by_field_name("operator")), self._part(syntax, "argument")
        kind = BOOL if op == "!" else types.promoted(operand.type)
        folded = types.fold_unary(op, operand.value)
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
        kind = base.type.element or self.resolver.method(base.type, "operator[]", 1) or UNKNOWN
        return self._node("index", syntax, parts, type=kind)

    def _field_expression(self, syntax: Syntax) -> Node:
        owner, name = words(syntax.child_by_field_name("argument")), words(syntax.child_by_field_name("field"))
        if owner in _BUILTINS and owner not in self.names:
            return self._node("builtin", syntax, op=f"{owner}.{name}", type=UINT32)
        base = self._part(syntax, "argument")
        return self._node(
            "member", syntax, [base], op=name, type=self.resolver.member(base.type.element or base.type, name)
        )

    def _conditional_expression(self, syntax: Syntax) -> Node:
        test, a, b = (self._part(syntax, field) for field in ("condition", "consequence", "alternative"))
        kind = a.type if a.type == b.type else types.arithmetic("?", a.type, b.type)
        value = None if test.value is None else types.convert((a if test.value else b).value, kind)
        return self._node("select", syntax, [test, a, b], type=kind, value=value)

    def _assign(self, syntax: Syntax, op: str, target: Node, value: Node) -> Node:
        node = self._node("assign", syntax, [target, value], op=op, type=target.type)
        if target.variable and self._phantom:
            target.variable.escapes = True
        elif target.variable:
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
        kind = variable.type if isinstance(variable, Variable) else self.type_of(inner)
        return self._node("number", syntax, type=UINT64, value=types.size_of(kind))

    def _cast(self, syntax: Syntax, written: Syntax, operand: Node) -> Node:
        kind = self._type(written)
        value = None if kind == UNKNOWN else types.convert(operand.value, kind)
        return self._node("cast", syntax, [operand], type=kind, value=value, detail=self._node("other", written))

    def _cast_expression(self, syntax: Syntax) -> Node:
        written, operand = syntax.child_by_field_name("type") or syntax, self._part(syntax, "value")
        named = self.template_argument(written)
        if named.variable:  # `(n) - 1` reads as a cast, and may then be grouped wrongly too
            inner = operand.children[0] if operand.kind in ("unary", "index") else operand
            kind = types.arithmetic("+", named.type, inner.type)
            return Expanded("other", self._unit, syntax.start_byte, syntax.end_byte, [named, inner], type=kind)
        return self._cast(syntax, written, operand)

    def _arguments(self, name: str, listed: Sequence[Syntax]) -> list[Node]:
        """The last argument of one of PyTorch's dispatch macros is lowered once for each of its types."""
        dispatch = library.dispatched(name, [words(each) for each in listed[:-3]]) if listed else None
        if dispatch is None:
            return [self.expression(each) for each in listed]
        found = [self.expression(each) for each in listed[:-1]]
        for text in dispatch[1]:
            self.names = self.names.new_child({dispatch[0]: self.type_of(text)})
            found.append(self.expression(listed[-1]))
            self.names = self.names.parents
        return found

    def _macro_call(self, syntax: Syntax, name: str, listed: Syntax, arguments: list[Node]) -> Node:
        node = Expanded("call", self._unit, syntax.start_byte, syntax.end_byte, arguments, name)
        macros = self.resolver.declarations.function_macros[name]
        written = (listed.text or b"").decode()
        text = macros[0].expand(macro_arguments(written)) if len({each.text for each in macros}) == 1 else None
        # A launch in an argument is better read where it stands, unless the macro declares names for it.
        if text is None or (
            "<<<" in written and not re.search(r"\b(?:using|typedef|const|constexpr)\b", macros[0].text)
        ):
            return node
        if value := self.resolver.expression(text, self):
            node.expansion, node.type, node.value = value, value.type, value.value
            node.bare = value.op if value.kind in ("binary", "select") and not is_grouped(text) else None
        elif "<" in text or "=" in text:
            node.expansion = self.resolver.expression(text, self, statements=True)
        return node

    def _call_expression(self, syntax: Syntax) -> Node:
        function, listed = syntax.child_by_field_name("function") or syntax, syntax.child_by_field_name("arguments")
        name, method = words(last_name(function)), function.type == "field_expression"
        arguments = self._arguments(name, listed.named_children if listed else ())
        if listed and function.type == "identifier" and name in self.resolver.declarations.function_macros:
            return self._macro_call(syntax, name, listed, arguments)
        template = next(
            (each for each in find(function, "template_argument_list") if each.end_byte == function.end_byte), None
        )
        if len(arguments) == 1 and name.endswith("_cast") and template and template.named_children:
            return self._cast(syntax, template.named_children[0], arguments[0])
        made = UNKNOWN if method else self.type_of(words(function).removeprefix("(").removesuffix(")"))
        if len(arguments) == 1 and made.kind != "other":
            return self._cast(
                syntax, function.named_children[0] if words(function)[0] == "(" else function, arguments[0]
            )
        detail = template and self._node("list", template, map(self.template_argument, template.named_children))
        if launch := next((child for child in syntax.children if child.type == "kernel_call_syntax"), None):
            return self._node("launch", syntax, [self.expression(launch), *arguments], op=name, detail=detail)
        explicit, kinds = detail.children if detail else [], [each.type for each in arguments]
        if method:
            receiver = self._part(function, "argument")
            owner = receiver.type.element or receiver.type
            kind = self.resolver.method(owner, name, len(arguments))
            kind = kind or library.method_type(owner, name, kinds, [each.type for each in explicit])
            return self._node("call", syntax, [receiver, *arguments], op=f".{name}", type=kind, detail=detail)
        node = self._node("call", syntax, arguments, op=name, detail=detail)
        qualifier = self._unit[function.start_byte : last_name(function).start_byte].strip().removesuffix("::")
        if name not in self.names and (callee := self.resolver.callee(name, explicit, arguments, self, qualifier)):
            self._link(node, callee)
        elif name in self.resolver.declarations.records:
            node.type = made
        elif name not in self.names:
            node.type = library.function_type(name, kinds, bool(explicit))
            if name in ("min", "max") and len(arguments) == 2:
                node.value = types.convert(types.fold(name, arguments[0].value, arguments[1].value), node.type)
            for argument in (
                arguments if name in ("swap", "tie") or name in self.resolver.declarations.functions else ()
            ):
                if argument.variable and self._may_write(name):
                    argument.variable.escapes = True
        return node

    def _may_write(self, name: str) -> bool:
        """Whether a function that was not resolved may take a reference."""
        found = [
            words(each)
            for declared in self.resolver.declarations.functions.get(name, ())
            for each in declared.parameters
        ]
        return not found or any("&" in each and "const" not in each for each in found)

    def _link(self, call: Node, callee: Function) -> None:
        call.callee, call.type = callee, callee.definition.type
        callee.calls += [] if self._phantom else [call]
        for parameter, argument in zip_longest(callee.parameters, call.children[: len(callee.parameters)]):
            parameter.sources.append(argument or Node("other", self._unit, call.end, call.end, implied=True))
            if argument and argument.variable and "&" in parameter.qualifiers and "const" not in parameter.qualifiers:
                argument.variable.escapes = True
