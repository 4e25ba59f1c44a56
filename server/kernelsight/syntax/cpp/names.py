"""Resolves names to variables, types and instantiated functions. Where it cannot be sure, it does not know."""

from __future__ import annotations

import contextlib
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import TypeVar

from kernelsight.model.mapped import MappedText
from kernelsight.model.tree import INT32, UNKNOWN, Function, Node, Type, Variable
from kernelsight.syntax.cpp import library, types
from kernelsight.syntax.cpp.declarations import Alias, Declarations, Declared, take_apart
from kernelsight.syntax.cpp.declarations import parameter_name as parameter_name
from kernelsight.syntax.cpp.lowering import Lowering, Meaning
from kernelsight.syntax.cpp.macros import BARE, is_grouped
from kernelsight.syntax.cpp.text import Syntax, find, parse, split_arguments, words

MAX_FUNCTIONS = 200
MAX_LOOKUPS = 20_000
MAX_DEPTH = 16
MAX_SNIPPETS = 5000
Scoped = TypeVar("Scoped", Declared, Alias)


def _visible(found: Sequence[Scoped], scope: tuple[str, ...], qualifier: str = "") -> list[Scoped]:
    """Those of the innermost scope that has any. Failing that, any namespace may have been opened with `using`."""
    if qualifier:
        return [each for each in found if each.scope[-1:] == (qualifier.rpartition("::")[2],)]
    around = [each for each in found if scope[: len(each.scope)] == each.scope]
    depth = max((len(each.scope) for each in around), default=0)
    return [each for each in around if len(each.scope) == depth] or [each for each in found if not each.member]


def _class_name(kind: Type) -> str:
    return kind.name.partition("<")[0].rpartition("::")[2].strip()


class Resolver:
    """Lowers functions to the shared tree. What one resolver lowers shares its globals and callees."""

    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self.functions: dict[tuple[Declared, tuple[object, ...]], Function] = {}
        self._globals: dict[object, Variable | None] = {}
        self._depth = self._snippets = self._lookups = 0

    @contextlib.contextmanager
    def _deeper(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _inside(self, declared: Declared | Alias, record: Type = UNKNOWN) -> Lowering:
        """Reads names as they are meant at a declaration, of this class if it is a member."""
        unit = declared.unit if isinstance(declared, Declared) else MappedText()
        scope = declared.owner if isinstance(declared, Declared) else declared.scope
        lowering = Lowering(self, unit, scope=scope, record=record)
        for found in self.declarations.records.get(scope[-1], ()) if scope else ():
            texts = split_arguments(record.name.partition("<")[2][:-1])
            given = self.spelt_arguments(texts) if len(self.declarations.records[scope[-1]]) == 1 else []
            lowering.bind(found.template.named_children if found.template else [], given, found.unit)
        return lowering

    def members_of(self, member: Declared, record: Type) -> Lowering:
        """Reads the body of the class that a member is declared in."""
        return self._inside(member, record)

    def alias(self, name: str, scope: tuple[str, ...] = (), record: Type = UNKNOWN, qualifier: str = "") -> Type | None:
        aliases = _visible(self.declarations.aliases.get(name, ()), scope, qualifier)
        aliases += (
            Alias(macro.text, scope, False) for macro in self.declarations.macros.get(name, ()) if not qualifier
        )
        if not aliases or self._depth > MAX_DEPTH:
            return None
        self._lookups = self._lookups + 1 if self._depth else 0
        if self._lookups > MAX_LOOKUPS:  # aliases can double at each level
            return UNKNOWN
        with self._deeper():
            kinds = {self._inside(each, record if each.member else UNKNOWN).type_of(each.text) for each in aliases}
        return kinds.pop() if len(kinds) == 1 else UNKNOWN

    def _is_one_class(self, record: Type) -> bool:
        """Not one with specialisations, of which any may be meant."""
        return len(self.declarations.records.get(_class_name(record), ())) <= 1

    def member_alias(self, record: Type, name: str) -> Type | None:
        return self.alias(name, (), record, _class_name(record) or "?") if self._is_one_class(record) else UNKNOWN

    def member(self, record: Type, name: str) -> Type:
        variable = self.outer(name, (), record, _class_name(record) or "?")
        return variable.type if variable else types.vector_element(record) if name in "xyzw" else UNKNOWN

    def method(self, record: Type, name: str, arguments: int) -> Type | None:
        """What the user's method returns, if all that it may be agree."""
        found = _visible(self.declarations.functions.get(name, ()), (), _class_name(record) or "?")
        if not found or self._depth > MAX_DEPTH:
            return None
        kinds = set()
        with self._deeper():
            for each in (each for each in found if _takes(each, arguments)):
                lowering = self._inside(each, record)
                lowering.bind(template_parameters(each), [])
                kinds.add(lowering.returned(each))
        return kinds.pop() if len(kinds) == 1 and self._is_one_class(record) else UNKNOWN

    def expression(self, text: str, around: Lowering | None = None, statements: bool = False) -> Node | None:
        """Code that stands in no file as it is, such as a macro's body. It counts as no use of a variable."""
        self._snippets += 1
        if self._depth > MAX_DEPTH or self._snippets > MAX_SNIPPETS:
            return None
        unit = MappedText(f"void f() {{ {text}; }}" if statements else f"auto x = ({text});")
        root = parse(unit)
        found = next(find(root, "compound_statement" if statements else "parenthesized_expression"), None)
        if not found or root.has_error:
            return None
        names: ChainMap[str, Meaning] = around.names.new_child() if around else ChainMap()
        with self._deeper():
            scope, record = (around.scope, around.record) if around else ((), UNKNOWN)
            return Lowering(self, unit, names, scope, record, phantom=True).expression(found)

    def outer(
        self, name: str, scope: tuple[str, ...] = (), record: Type = UNKNOWN, qualifier: str = ""
    ) -> Variable | None:
        """A macro, or a variable at namespace or class scope."""
        found = _visible(self.declarations.variables.get(name, ()), scope, qualifier)
        found = [each for each in found if "extern" not in each.qualifiers] or found[:1]
        is_macro = name in self.declarations.macros and not qualifier
        if not is_macro and (len(found) != 1 or (found[0].member and not self._is_one_class(record))):
            return None
        key = name if is_macro else (found[0], record if found[0].member else None)
        if key not in self._globals and self._depth <= MAX_DEPTH:
            self._globals[key] = None
            with self._deeper():
                self._globals[key] = self._macro(name) if is_macro else self._global(found[0], record)
        return self._globals.get(key)

    def _macro(self, name: str) -> Variable:
        macros = self.declarations.macros[name]
        text = macros[0].text
        body = self.expression(text) if len({each.text for each in macros}) == 1 else None
        variable = Variable(name, "macro", body.type if body else UNKNOWN, value=body.value if body else None)
        if body and body.kind in ("binary", "select") and not is_grouped(text):
            variable.qualifiers = frozenset({BARE + body.op})
        if macros[0].unit:
            variable.declaration = Node("name", macros[0].unit, macros[0].at, macros[0].at + len(name))
        return variable

    def _global(self, declared: Declared, record: Type) -> Variable:
        lowering, declarator = self._inside(declared, record if declared.member else UNKNOWN), declared.declarator
        variable = lowering.variable(declared.node, declarator, "global")
        if declared.node.type == "enumerator":
            return self._enumerator(variable, declared, lowering)
        if not declared.member or variable.qualifiers & {"static", "constexpr"}:
            lowering.initialise(variable, declarator)
        return variable

    def _enumerator(self, variable: Variable, declared: Declared, lowering: Lowering) -> Variable:
        """It counts on from the last one that has a value."""
        node: Syntax | None = declared.node
        steps = 0
        while node and not node.child_by_field_name("value"):
            node, steps = node.prev_named_sibling, steps + 1
        written = node.child_by_field_name("value") if node else None
        start = lowering.expression(written).value if written else -1
        variable.value = start + steps if isinstance(start, int) else None
        enum = declared.node.parent.parent if declared.node.parent else None
        base = enum.child_by_field_name("base") if enum else None
        small = variable.value is not None and abs(variable.value) <= INT32.largest
        variable.type = lowering.type_of(words(base)) if base else INT32 if small else UNKNOWN
        variable.qualifiers = frozenset({"constexpr"})
        return variable

    def fit(self, declared: Declared, arguments: Sequence[Node], template: Sequence[Node | None] = ()) -> bool | None:
        """None if a function cannot take these arguments, and True if they have just its parameters' types."""
        if not _takes(declared, len(arguments)):
            return None
        lowering = self._inside(declared)
        lowering.bind(template_parameters(declared), template)
        exact = True
        for parameter, argument in zip(declared.parameters, arguments, strict=False):
            pointers = take_apart(parameter.child_by_field_name("declarator"))
            wanted = lowering.type_of(words(parameter.child_by_field_name("type")))
            wanted, given = types.pointer_to(wanted, pointers.pointers + len(pointers.extents)), argument.type
            exact &= wanted == given != UNKNOWN
            if _clash(wanted, given):
                return None
        return exact

    def callee(
        self, name: str, explicit: Sequence[Node], arguments: Sequence[Node], around: Lowering, qualifier: str = ""
    ) -> Function | None:
        found = self.declarations.functions.get(name, ())
        defined = [each for each in found if each.body and (each.owner == each.scope or each.owner == around.scope)]
        if qualifier or any(each.member and each.scope == around.scope for each in defined):
            defined = _visible(defined, around.scope, qualifier.partition("<")[0])
        else:
            defined = [each for each in defined if not each.member]
        if len(self.functions) > MAX_FUNCTIONS or self._depth > MAX_DEPTH:
            return None
        templates = {each: self.template_arguments(each, explicit, arguments) for each in defined}
        fits = {each: self.fit(each, arguments, templates[each]) for each in defined}
        fitting = [each for each in defined if fits[each] is not None]
        # The library may have the better overload.
        if len(fitting) > 1 or library.function_type(name, [each.type for each in arguments]) != UNKNOWN:
            fitting = [each for each in fitting if fits[each]]
            fitting = [each for each in fitting if not each.template] or fitting
        if len(fitting) != 1:
            return None
        record = (around.type_of(qualifier) if qualifier else around.record) if fitting[0].owner else UNKNOWN
        return self.function(fitting[0], templates[fitting[0]], record)

    def template_arguments(
        self, declared: Declared, explicit: Sequence[Node], arguments: Sequence[Node]
    ) -> list[Node | None]:
        """One for each template parameter: as written, as deduced from a plain `T` or `T*`, or the default."""
        deduced: dict[str, Type] = {}
        for parameter, argument in zip(declared.parameters, arguments, strict=False):
            kind: Type | None = argument.type
            declarator = take_apart(parameter.child_by_field_name("declarator"))
            for _ in range(declarator.pointers + len(declarator.extents)):
                kind = kind and kind.element
            written = words(parameter.child_by_field_name("type"))
            if kind and kind != UNKNOWN:
                deduced.setdefault(written, kind)
            if kind and "<" in written and written.partition("<")[0] == kind.name.partition("<")[0]:
                names, texts = (split_arguments(each.partition("<")[2][:-1]) for each in (written, kind.name))
                deduced |= {name: types.parse_type(text, self.alias) for name, text in zip(names, texts, strict=False)}
        found: list[Node | None] = list(explicit)
        parameters, lowering = template_parameters(declared), self._inside(declared)
        used = {word for each in declared.parameters for word in re.findall(r"\w+", words(each))}
        for parameter in parameters[len(explicit) :]:
            default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("default_value")
            if (name := words(parameter_name(parameter))) in deduced and "type_parameter" in parameter.type:
                found.append(Node("other", declared.unit, 0, 0, op="type", type=deduced[name], implied=True))
            else:
                lowering.bind(parameters, found)
                found.append(lowering.template_argument(default) if default and name not in used else None)
        return found

    def spelt_arguments(self, texts: Sequence[str]) -> list[Node | None]:
        """Template arguments as a demangled name or a comment spells them."""
        return [
            self.expression(re.sub(r"^\([\w: ]+\)(?=-?\d)", "", text))
            if re.match(r"[-\d(]|true$|false$", text) or ((known := self.outer(text)) and known.value is not None)
            else Node(
                "other", MappedText(text), 0, len(text), op="type", type=Lowering(self, MappedText()).type_of(text)
            )
            for text in texts
        ]

    def function(self, declared: Declared, template: Sequence[Node | None] = (), record: Type = UNKNOWN) -> Function:
        """`record` is the class, if it is a method."""
        key = declared, (record, *(each and (each.type, each.value) for each in template))
        if key not in self.functions:
            lowering = self._inside(declared, record)
            if record == UNKNOWN or declared.owner == declared.scope:  # or the template is its class's
                lowering.bind(template_parameters(declared), template)
            function = self.functions[key] = lowering.header(declared)
            with self._deeper():
                function.body = lowering.statement(declared.body)
            if function.definition.type.name == "auto":
                kinds = {each.type for each in function.returns}
                function.definition.type = kinds.pop() if len(kinds) == 1 else UNKNOWN
        return self.functions[key]


def _takes(declared: Declared, count: int) -> bool:
    packed = any("variadic" in each.type for each in declared.parameters)
    least = sum(each.type == "parameter_declaration" for each in declared.parameters)
    return least <= count and (packed or count <= len(declared.parameters))


def _clash(wanted: Type, given: Type) -> bool:
    """Whether no conversion leads from one type to the other."""
    if wanted.element and given.element:
        plain = [
            bool(each.bits or types.vector_element(each).bits) and not each.element
            for each in (wanted.element, given.element)
        ]
        return all(plain) and wanted.element != given.element
    vectors = [bool(types.vector_element(each).bits) and each.name != "dim3" for each in (wanted, given)]
    known = all(each.bits or vector for each, vector in zip((wanted, given), vectors, strict=True))
    return known and any(vectors) and wanted.name.removeprefix("__") != given.name.removeprefix("__")


def template_parameters(declared: Declared) -> list[Syntax]:
    return declared.template.named_children if declared.template else []
