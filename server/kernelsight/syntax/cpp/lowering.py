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
from kernelsight.syntax.cpp import layout, library, types
from kernelsight.syntax.cpp.calls import lower_call
from kernelsight.syntax.cpp.declarations import Declarator, Declared, last_name, parameter_name, take_apart
from kernelsight.syntax.cpp.macros import Expanded, escape, may_regroup
from kernelsight.syntax.cpp.text import Syntax, reparsed, split_arguments, words

if TYPE_CHECKING:
    from kernelsight.syntax.cpp.names import Resolver

Meaning = Variable | Type

_BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_DECLARATION = re.compile(r"[\w:]+ ?<[^<>=;]*> ?(\w+) ?=")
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
        self.resolver, self.unit, self.scope, self.record, self.phantom = resolver, unit, scope, record, phantom
        self.names: ChainMap[str, Meaning] = ChainMap() if names is None else names

    def node(self, kind: Kind, syntax: Syntax, children: Iterable[Node] = (), **more: Any) -> Node:
        return Node(kind, self.unit, syntax.start_byte, syntax.end_byte, list(children), **more)

    def part(self, syntax: Syntax, field: str) -> Node:
        part = syntax.child_by_field_name(field)
        return (
            self.expression(part) if part else Node("block", self.unit, syntax.end_byte, syntax.end_byte, implied=True)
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
        reader = Lowering(self.resolver, self.unit if unit is None else unit, self.names, self.scope)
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
        definition = self.node("other", declared.outer, type=self.returned(declared))
        parameter_list = self.node("list", declared.declarator.parameters)
        return Function(declared.name, parameters, self.node("block", declared.node), definition, parameter_list)

    def variable(self, declaration: Syntax, declarator: Declarator, role: Any) -> Variable:
        specifier = declaration.child_by_field_name("type")
        first = declaration.child_by_field_name("declarator") or declaration
        before = self.unit[declaration.start_byte : first.start_byte].split()
        variable = Variable(
            words(declarator.name),
            role,
            types.pointer_to(self._type(specifier), declarator.pointers + len(declarator.extents)),
            qualifiers=frozenset(before + ["&"] * declarator.reference),
        )
        extents = [extent and self.expression(extent) for extent in declarator.extents]
        variable.shape = tuple(each.value if each and isinstance(each.value, int) else None for each in extents)
        if declarator.name:
            variable.declaration = self.node(
                "name", declarator.name, filter(None, extents), variable=variable, type=variable.type
            )
            self.names[variable.name] = variable
        if specifier and len(declaration.children_by_field_name("declarator")) == 1:
            variable.type_node = self.node("other", specifier)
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
            Node("assign", self.unit, target.start, declarator.value.end_byte, [target, value], "=", variable.type)
        )
        return variable.sources[-1]

    def _use(self, syntax: Syntax, variable: Variable | None) -> Node:
        node = self.node("name", syntax, op=words(syntax), variable=variable)
        if variable:
            node.type, node.value = variable.type, variable.value
            variable.uses += [] if self.phantom else [node]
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
        return self.node("other", syntax, map(self.expression, syntax.named_children), op=syntax.type)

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
            return self.node(
                "other", syntax, type=constant.type, value=constant.value
            )  # a macro's call reads as a type
        if syntax.type == "type_descriptor" or syntax.type.endswith(("_type", "type_identifier", "type_specifier")):
            return self.node("other", syntax, op="type", type=self._type(syntax))
        return self.expression(syntax)

    # Statements

    def _scoped(self, lower: Callable[[], Node]) -> Node:
        self.names = self.names.new_child()
        node = lower()
        self.names = self.names.parents
        return node

    def _compound_statement(self, syntax: Syntax) -> Node:
        return self._scoped(lambda: self.node("block", syntax, map(self.expression, syntax.named_children)))

    def _expression_statement(self, syntax: Syntax) -> Node:
        if syntax.type == "expression_statement" and (misread := _DECLARATION.match(words(syntax))):
            return self._misread_declaration(syntax, misread[1])
        return self.node("block", syntax, map(self.expression, syntax.named_children), op=";")

    def _misread_declaration(self, syntax: Syntax, name: str) -> Node:
        """The grammar may take `tile<32> warp = ...` for two comparisons."""
        again = reparsed(syntax, "", "", "declaration")
        if again:
            return self._declaration(again)
        self.names[name] = Variable(name, "local", escapes=True)
        return self.node("block", syntax, map(self.expression, syntax.named_children), op=";")

    _else_clause = _expression_statement

    def _condition_clause(self, syntax: Syntax) -> Node:
        parts = [self.expression(child) for child in syntax.named_children]
        return parts[0] if len(parts) == 1 else self.node("other", syntax, parts)

    def _declaration(self, syntax: Syntax) -> Node:
        parts = []
        for declarator in map(take_apart, syntax.children_by_field_name("declarator")):
            if declarator.parameters:  # `dim3 block(a, b);` reads as a function's declaration
                declarator = declarator._replace(
                    value=reparsed(declarator.parameters, "x=f", ";", "argument_list") or declarator.parameters
                )
            elif value := syntax.child_by_field_name("value"):  # in a condition
                declarator = declarator._replace(value=value)
            variable = self.variable(syntax, declarator, "local")
            parts += [variable.declaration if variable.shape else None, self.initialise(variable, declarator)]
        return self.node("block", syntax, filter(None, parts), op=";")

    def _alias_declaration(self, syntax: Syntax) -> Node:
        self.names[words(syntax.child_by_field_name("name"))] = self._type(syntax.child_by_field_name("type"))
        return self.node("block", syntax)

    def _type_definition(self, syntax: Syntax) -> Node:
        for each in map(take_apart, syntax.children_by_field_name("declarator")):
            kind = types.pointer_to(self._type(syntax.child_by_field_name("type")), each.pointers + len(each.extents))
            self.names[words(each.name)] = UNKNOWN if each.parameters else kind
        return self.node("block", syntax)

    def _lambda_expression(self, syntax: Syntax) -> Node:
        return self._scoped(
            lambda: self.node("other", syntax, map(self.expression, syntax.named_children), op=syntax.type)
        )

    def _for_range_loop(self, syntax: Syntax) -> Node:
        def lower() -> Node:
            items = self.part(syntax, "right")
            variable = self.variable(syntax, take_apart(syntax.child_by_field_name("declarator")), "local")
            variable.type = items.type.element or UNKNOWN if variable.type.name == "auto" else variable.type
            variable.escapes = True
            return self.node("other", syntax, [items, self.part(syntax, "body")], op=syntax.type)

        return self._scoped(lower)

    def _gnu_asm_output_operand(self, syntax: Syntax) -> Node:
        target = self.part(syntax, "value")
        if target.variable:
            target.variable.escapes = True
        return self.node("other", syntax, [target], op=syntax.type)

    def _if_statement(self, syntax: Syntax) -> Node:
        fields = ("condition", "consequence", "alternative")
        return self._scoped(lambda: self.node("if", syntax, [self.part(syntax, field) for field in fields]))

    def _for_statement(self, syntax: Syntax) -> Node:
        fields, keyword = ("initializer", "condition", "update", "body"), words(syntax.children[0])
        loop = self._scoped(
            lambda: self.node("loop", syntax, [self.part(syntax, field) for field in fields], op=keyword)
        )
        if pragma := _PRAGMA.search(self.unit, max(0, syntax.start_byte - 300), syntax.start_byte):
            count = self.resolver.expression(pragma[1], self) if pragma[1] else None
            loop.detail = Node("other", self.unit, *pragma.span(), op=pragma[1], value=count.value if count else None)
        return loop

    _while_statement = _do_statement = _for_statement

    def _return_statement(self, syntax: Syntax) -> Node:
        return self.node("jump", syntax, map(self.expression, syntax.named_children), op=words(syntax.children[0]))

    _break_statement = _continue_statement = _return_statement

    # Expressions

    def _identifier(self, syntax: Syntax) -> Node:
        name = words(last_name(syntax))
        own = self.names.get(name) if syntax.type != "qualified_identifier" else None
        if name == "warpSize" and own is None:
            return self.node("builtin", syntax, op=name, type=INT32, value=32)
        if isinstance(own, Variable):
            return self._use(syntax, own)
        node = self._use(syntax, self._outer(name, words(syntax).rpartition("::")[0]))
        macros = self.resolver.declarations.macros.get(name, ())
        if macros and (read := self.note_hidden_uses(node, [name])):
            # What the macro is outside any function says nothing of it here.
            here = self.resolver.expression(macros[0].text, self) if len(macros) == 1 else None
            node.type, node.value = (here.type, here.value) if here else (UNKNOWN, None)
            if here is None:
                escape(read)
        return node

    def note_hidden_uses(self, macro: Node, named: Iterable[str], pasted: Iterable[str] = ()) -> list[Variable]:
        """Give a macro's use an implied child for each variable of the function that only its expansion names."""
        written = {each.variable for child in macro.children for each in child.walk()}
        meanings = map(self.names.get, sorted({*self.resolver.declarations.words_behind(named), *pasted}))
        hidden = [each for each in meanings if isinstance(each, Variable) and each not in written]
        for variable in hidden:
            use = Node("name", self.unit, macro.start, macro.end, op=variable.name, implied=True, parent=macro)
            use.variable, use.type, use.value = variable, variable.type, variable.value
            macro.children.append(use)
            variable.uses += [] if self.phantom else [use]
        return hidden

    _qualified_identifier = _identifier

    def _parameter_declaration(self, syntax: Syntax) -> Node:
        if declarator := syntax.child_by_field_name("declarator"):  # a lambda's
            return self.variable(syntax, take_apart(declarator), "parameter").declaration or self.node("other", syntax)
        return self._identifier(syntax)

    def _number_literal(self, syntax: Syntax) -> Node:
        kind, value = types.literal(words(syntax))
        return self.node("number", syntax, type=kind, value=value)

    def _char_literal(self, syntax: Syntax) -> Node:
        text = words(syntax)
        return self.node("number", syntax, type=Type("int", 8), value=ord(text[1]) if len(text) == 3 else None)

    def _compound_literal_expression(self, syntax: Syntax) -> Node:
        kind, parts = self._type(syntax.child_by_field_name("type")), self.part(syntax, "value")
        return self.node("call", syntax, parts.children, op=words(syntax.child_by_field_name("type")), type=kind)

    def _true(self, syntax: Syntax) -> Node:
        return self.node("number", syntax, type=BOOL, value=int(syntax.type == "true"))

    _false = _true

    def _parenthesized_expression(self, syntax: Syntax) -> Node:
        if len(syntax.named_children) != 1:
            return self.node("other", syntax, map(self.expression, syntax.named_children))
        node = self.expression(syntax.named_children[0])
        node.start, node.end, node.grouped = syntax.start_byte, syntax.end_byte, True
        return node

    def _argument_list(self, syntax: Syntax) -> Node:
        return self.node("list", syntax, map(self.expression, syntax.named_children))

    _initializer_list = _parameter_list = _kernel_call_syntax = _argument_list

    def _binary_expression(self, syntax: Syntax) -> Node:
        op, a, b = (
            words(syntax.child_by_field_name("operator")),
            self.part(syntax, "left"),
            self.part(syntax, "right"),
        )
        common = types.arithmetic(op, a.type, b.type)
        kind = BOOL if op in COMPARISONS or op in ("&&", "||") else common
        if op == ">>" and a.text.endswith("cin") and b.variable:
            b.variable.escapes = True
        if may_regroup(op, a, b):
            return Expanded("binary", self.unit, syntax.start_byte, syntax.end_byte, [a, b], op, kind, bare="?")
        value = types.fold(op, types.convert(a.value, common), types.convert(b.value, common))
        return self.node("binary", syntax, [a, b], op=op, type=kind, value=types.convert(value, kind))

    def _unary_expression(self, syntax: Syntax) -> Node:
        op, operand = words(syntax.child_by_field_name("operator")), self.part(syntax, "argument")
        kind = BOOL if op == "!" else types.promoted(operand.type)
        folded = types.fold_unary(op, operand.value)
        return self.node("unary", syntax, [operand], op=op, type=kind, value=types.convert(folded, kind))

    def _pointer_expression(self, syntax: Syntax) -> Node:
        operand = self.part(syntax, "argument")
        if words(syntax.child_by_field_name("operator")) == "*":
            return self.node("index", syntax, [operand], type=operand.type.element or UNKNOWN)
        if operand.variable:
            operand.variable.escapes = True
        return self.node("unary", syntax, [operand], op="&", type=types.pointer_to(operand.type))

    def _subscript_expression(self, syntax: Syntax) -> Node:
        base, indices = self.part(syntax, "argument"), syntax.child_by_field_name("indices")
        parts = [base, *map(self.expression, indices.named_children if indices else ())]
        kind = base.type.element or self.resolver.method(base.type, "operator[]", 1) or UNKNOWN
        return self.node("index", syntax, parts, type=kind)

    def _field_expression(self, syntax: Syntax) -> Node:
        owner, name = words(syntax.child_by_field_name("argument")), words(syntax.child_by_field_name("field"))
        if owner in _BUILTINS and owner not in self.names:
            return self.node("builtin", syntax, op=f"{owner}.{name}", type=UINT32)
        base = self.part(syntax, "argument")
        return self.node(
            "member", syntax, [base], op=name, type=self.resolver.member(base.type.element or base.type, name)
        )

    def _conditional_expression(self, syntax: Syntax) -> Node:
        test, a, b = (self.part(syntax, field) for field in ("condition", "consequence", "alternative"))
        kind = a.type if a.type == b.type else types.arithmetic("?", a.type, b.type)
        value = None if test.value is None else types.convert((a if test.value else b).value, kind)
        return self.node("select", syntax, [test, a, b], type=kind, value=value)

    def _assign(self, syntax: Syntax, op: str, target: Node, value: Node) -> Node:
        node = self.node("assign", syntax, [target, value], op=op, type=target.type)
        if target.variable and self.phantom:
            target.variable.escapes = True
        elif target.variable:
            target.variable.sources.append(node)
        return node

    def _assignment_expression(self, syntax: Syntax) -> Node:
        op = words(syntax.child_by_field_name("operator"))
        return self._assign(syntax, op, self.part(syntax, "left"), self.part(syntax, "right"))

    def _update_expression(self, syntax: Syntax) -> Node:
        one = self.node("number", syntax, type=INT32, value=1, implied=True)
        return self._assign(
            syntax, words(syntax.child_by_field_name("operator"))[0] + "=", self.part(syntax, "argument"), one
        )

    def _sizeof_expression(self, syntax: Syntax) -> Node:
        inner = words(syntax).removeprefix("sizeof").strip()
        inner = inner[1:-1].strip() if inner.startswith("(") else inner
        return self.node("number", syntax, type=UINT64, value=layout.size_of(self, inner))

    def cast(self, syntax: Syntax, written: Syntax, operand: Node) -> Node:
        kind = self._type(written)
        value = None if kind == UNKNOWN else types.convert(operand.value, kind)
        return self.node("cast", syntax, [operand], type=kind, value=value, detail=self.node("other", written))

    def _cast_expression(self, syntax: Syntax) -> Node:
        written, operand = syntax.child_by_field_name("type") or syntax, self.part(syntax, "value")
        named = self.template_argument(written)
        if named.variable:  # `(n) - 1` reads as a cast, and may then be grouped wrongly too
            inner = operand.children[0] if operand.kind in ("unary", "index") else operand
            kind = types.arithmetic("+", named.type, inner.type)
            return Expanded("other", self.unit, syntax.start_byte, syntax.end_byte, [named, inner], type=kind)
        return self.cast(syntax, written, operand)

    _call_expression = lower_call
