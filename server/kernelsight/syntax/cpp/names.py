"""Resolves names to variables, types and instantiated functions. Where it cannot be sure, it does not know."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence

from kernelsight.model.mapped import MappedText
from kernelsight.model.tree import INT32, UNKNOWN, Function, Node, Type, Variable
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declarations, Declared, take_apart
from kernelsight.syntax.cpp.lowering import Lowering, Meaning
from kernelsight.syntax.cpp.text import Syntax, find, parse, words

MAX_FUNCTIONS = 200
MAX_DEPTH = 16


class Resolver:
    """Lowers functions to the shared tree. What one resolver lowers shares its globals and callees."""

    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self.functions: dict[tuple[Declared, tuple[object, ...]], Function] = {}
        self._globals: dict[str, Variable | None] = {}
        self._depth = 0

    def alias(self, name: str) -> Type | None:
        texts = set(self.declarations.aliases.get(name, ())) | {m.text for m in self.declarations.macros.get(name, ())}
        if not texts or self._depth > MAX_DEPTH:
            return None
        self._depth += 1
        kinds = {types.parse_type(text, self.alias) for text in texts}
        self._depth -= 1
        return kinds.pop() if len(kinds) == 1 else UNKNOWN

    def member(self, record: Type, name: str) -> Type:
        owner = record.name.partition("<")[0].rpartition("::")[2]
        fields = [each for each in self.declarations.variables.get(name, ()) if each.scope[-1:] == (owner,)]
        if len(fields) != 1:
            return types.vector_element(record) if name in "xyzw" else UNKNOWN
        return Lowering(self, fields[0].unit).variable(fields[0].node, fields[0].declarator, "global").type

    def expression(self, text: str, names: ChainMap[str, Meaning] | None = None) -> Node | None:
        """An expression that stands in no file as it is, such as a macro's body."""
        unit = MappedText(f"auto x = ({text});")
        root = parse(unit)
        found = next(find(root, "parenthesized_expression"), None)
        return Lowering(self, unit, names).expression(found) if found and not root.has_error else None

    def outer(self, name: str) -> Variable | None:
        """A macro, or a variable at namespace or class scope."""
        if name not in self._globals and self._depth <= MAX_DEPTH:
            self._globals[name] = None
            self._depth += 1
            self._globals[name] = self._macro(name) or self._global(name)
            self._depth -= 1
        return self._globals.get(name)

    def _macro(self, name: str) -> Variable | None:
        macros = self.declarations.macros.get(name)
        if not macros:
            return None
        body = self.expression(macros[0].text) if len({each.text for each in macros}) == 1 else None
        variable = Variable(name, "macro", body.type if body else UNKNOWN, value=body.value if body else None)
        if macros[0].unit and macros[0].name:
            variable.declaration = Node("name", macros[0].unit, macros[0].name.start_byte, macros[0].name.end_byte)
        return variable

    def _global(self, name: str) -> Variable | None:
        found = self.declarations.variables.get(name, ())
        if len(found) != 1:
            return None
        lowering, declarator = Lowering(self, found[0].unit), found[0].declarator
        variable = lowering.variable(found[0].node, declarator, "global")
        if found[0].node.type == "enumerator":
            variable.type, variable.qualifiers = INT32, frozenset({"constexpr"})
        lowering.initialise(variable, declarator)
        return variable

    def callee(self, name: str, explicit: Sequence[Node], arguments: Sequence[Node]) -> Function | None:
        defined = [each for each in self.declarations.functions.get(name, ()) if each.body]
        fitting = [
            each
            for each in defined
            if sum("optional" not in p.type for p in each.parameters) <= len(arguments) <= len(each.parameters)
        ]
        if len(fitting) != 1 or len(self.functions) > MAX_FUNCTIONS or self._depth > MAX_DEPTH:
            return None
        return self.function(fitting[0], self.template_arguments(fitting[0], explicit, arguments))

    def template_arguments(
        self, declared: Declared, explicit: Sequence[Node], arguments: Sequence[Node]
    ) -> list[Node | None]:
        """One for each template parameter: as written, as deduced from a plain `T` or `T*`, or the default."""
        deduced: dict[str, Type] = {}
        for parameter, argument in zip(declared.parameters, arguments, strict=False):
            kind: Type | None = argument.type
            for _ in range(take_apart(parameter.child_by_field_name("declarator")).pointers):
                kind = kind and kind.element
            if kind and kind != UNKNOWN:
                deduced.setdefault(words(parameter.child_by_field_name("type")), kind)
        found: list[Node | None] = list(explicit)
        for parameter in template_parameters(declared)[len(explicit) :]:
            default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("default_value")
            if (name := words(parameter_name(parameter))) in deduced:
                found.append(Node("other", declared.unit, 0, 0, op="type", type=deduced[name], implied=True))
            else:
                found.append(default and Lowering(self, declared.unit).template_argument(default))
        return found

    def spelt_arguments(self, texts: Sequence[str]) -> list[Node | None]:
        """Template arguments as a demangled name spells them."""
        return [
            self.expression(text)
            if re.match(r"[-\d(]|true$|false$", text)
            else Node("other", MappedText(text), 0, len(text), op="type", type=types.parse_type(text, self.alias))
            for text in texts
        ]

    def function(self, declared: Declared, template: Sequence[Node | None] = ()) -> Function:
        key = declared, tuple(each and (each.type, each.value) for each in template)
        if key not in self.functions:
            lowering = Lowering(self, declared.unit)
            parameters = template_parameters(declared)
            for parameter, given in zip(parameters, [*template, *[None] * len(parameters)], strict=False):
                if "type_parameter" in parameter.type:
                    lowering.names[words(parameter_name(parameter))] = given.type if given else UNKNOWN
                else:
                    variable = lowering.variable(
                        parameter, take_apart(parameter.child_by_field_name("declarator")), "template"
                    )
                    variable.value = given.value if given else None
                    variable.sources += [given] if given else []
            self.functions[key] = lowering.header(declared)
            self._depth += 1
            self.functions[key].body = lowering.statement(declared.body)
            self._depth -= 1
        return self.functions[key]


def template_parameters(declared: Declared) -> list[Syntax]:
    return declared.template.named_children if declared.template else []


def parameter_name(parameter: Syntax) -> Syntax | None:
    if "type_parameter" in parameter.type:
        return next((child for child in parameter.named_children if child.type == "type_identifier"), None)
    return take_apart(parameter.child_by_field_name("declarator")).name
