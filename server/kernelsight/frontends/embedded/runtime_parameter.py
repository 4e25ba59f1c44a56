"""Turns a constant of a kernel, or a number that is formatted into its source, into a parameter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from kernelsight.frontends.api import RefusedError, Rewrite, required
from kernelsight.frontends.cuda_cpp.constants import Constant
from kernelsight.frontends.cuda_cpp.parameter import Threading, python_launch_edits, threading_of
from kernelsight.frontends.cuda_cpp.users import Users
from kernelsight.frontends.embedded import number_types
from kernelsight.frontends.embedded.fields import Field, literal_around, read_field
from kernelsight.frontends.embedded.holes import Hole, values_at
from kernelsight.frontends.embedded.host import Host
from kernelsight.frontends.embedded.launching import PythonLaunches
from kernelsight.frontends.embedded.passing import FormattedNumber, limits
from kernelsight.frontends.embedded.sources import SourceFlow
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.parameters import fresh_name, means_only
from kernelsight.frontends.spelling import remove_line
from kernelsight.launches.python.assuming import assume
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared

_RESERVED = ("i", "n")
"""In an elementwise or reduction kernel."""
_SEE_PARAMETERS = ("operation", "loop_prep", "after_loop", "map_expr")
_GENERIC = re.compile(r"(?:^|,|raw)\s*\w\s")
_NOT_NAMES = frozenset("self cls len int float str abs min max round np cp math if else".split())


def _name_for(field: Field, expression: str) -> str:
    """After the key, or else the last name in an expression of one variable."""
    text = field.key if field.style != "f-string" and re.search(r"[A-Za-z]", field.key) else expression
    names = [each for each in re.findall(r"(?<![\w])[A-Za-z_]\w*", text, re.ASCII) if each not in _NOT_NAMES]
    if len(names) > 1 and re.search(r"[-+*/%,]", text):
        return "value"
    return fresh_name(names[-1].strip("_") or "value" if names else "value", [], reusable=True)


@dataclass(frozen=True)
class StringParameter:
    users: Users
    kernel: Declared
    host: Host
    program: Function

    @property
    def _raw(self) -> bool:
        return self.host.is_raw

    @cached_property
    def _inputs(self) -> MappedText:
        inputs = self.host.given.get("in_params")
        if not isinstance(inputs, MappedText) or not inputs.strip():
            raise RefusedError("its parameters are not written out")
        return inputs

    @cached_property
    def _launches(self) -> PythonLaunches:
        modules = Modules(self.users.snapshot, self.host.site.source.path)
        if self._raw:
            listed = self.program.parameter_list
            head, count = listed.unit.locate(listed.end - 1, listed.end), 0
        else:
            end = len(self._inputs.rstrip())
            head, count = self._inputs.locate(end - 1, end), self._inputs.count(",") + 1
        if head is None:
            raise RefusedError("its parameters are not written out")
        sole = len(self.users.unit.declarations.kernels) == 1
        return PythonLaunches(modules, head, self.kernel.name, sole, count, self.host.calling)

    def _device_edits(self, threading: Threading, kind: Type) -> list[Edit]:
        if self._raw:
            return required([*threading.device_edits(), *threading.launch_edits()])
        given = self.host.given
        texts = (text for name in _SEE_PARAMETERS if isinstance(text := given.get(name), MappedText))
        inside = [span for text in texts for span in text.extent(0, len(text))]
        if not all(use.span and any(span.contains(use.span) for span in inside) for use in threading.uses):
            raise RefusedError("it is used in code that does not see the parameters")
        listed = re.findall(r"\w+", f"{self._inputs} {given.get('out_params')}")
        threading, end = replace(threading, reserved=(*_RESERVED, *listed)), len(self._inputs.rstrip())
        declaration = self.host.calling.declaration(kind, threading.name)
        return required([*threading.body_edits(), self._inputs.edit(end, end, f", {declaration}")])

    def _mentions(self, name: str) -> int:
        return sum(len(re.findall(rf"\b{name}\b", text)) for text in self.users.unit.texts.values())

    def _without_definition(self, constant: Variable) -> Edit | None:
        (definition, *_) = Constant(self.users.unit, constant).definitions
        return remove_line(definition) if "," not in definition.text else None

    def of_constant(self, constant: Variable) -> list[Edit]:
        if constant.role == "template":
            raise RefusedError("it is part of the name that the kernel is looked up by")
        threading = replace(threading_of(self.users, self.kernel, self.program, constant), nvrtc=True)
        edits = self._device_edits(threading, constant.type)
        assert threading.constant
        launching = python_launch_edits(threading, self._launches, edits)
        unused = self._mentions(constant.name) == len({use.span for use in threading.uses}) + 1
        named = any(constant.name in re.findall(r"\w+", each.text) for each in edits)
        if unused and not named and not threading.constant.conditional:
            removal = self._without_definition(constant)
            edits += [removal] if removal and removal.span.is_python else []
        return [*edits, *launching]

    def _is_typed_alike(self, hole: Hole) -> bool:
        """Whether the code around a number has the same types in every kernel that is made with it."""
        listed = "" if self._raw else f"{self._inputs},{self.host.given.get('out_params')}"
        if self.kernel.template or _GENERIC.search(listed):
            return False
        forms = set()
        for given in map(self.host.library.arguments, self.host.constructions):
            guess = assume([given.get(name) for name in ("code", "in_params", "out_params", "operation", "preamble")])
            if guess is None:
                return False
            texts = [each for each in guess.value if isinstance(each, MappedText)]
            fields = [
                (text[piece.start], piece.span) for text in texts for piece in text.pieces if piece.kind == "hole"
            ]
            if guess.assumptions and any(first.isalpha() for first, _ in fields):  # a type's name was assumed
                return False
            if any(span == hole.span for _, span in fields):
                forms.add(re.sub(r"-?\d[\d.]*(?:e[-+]?\d+)?", "0", repr(texts)))
        return len(forms) <= 1

    def _sole_local(self, uses: Sequence[Node]) -> Variable | None:
        """The local of the kernel that the number does nothing but initialise, and whose place it can take."""
        assignment = uses[0].parent
        local = assignment.children[0].variable if assignment and assignment.op == "=" and len(uses) == 1 else None
        if local is None or assignment is None or not self._raw or local.role != "local" or local.type_node is None:
            return None
        declares = local.declaration and local.declaration.start == assignment.start and assignment.parent
        at_top = declares and assignment.parent and assignment.parent.parent is self.program.body
        plain = types.spell(local.type) and not local.qualifiers & {"auto", "static", "volatile", "__shared__", "&"}
        return local if at_top and plain and means_only(local.name, [self.program], local.uses) else None

    def _field(self, hole: Hole) -> Field:
        if not hole.span.is_python:
            return read_field(hole.span, None)
        file = self._launches.modules.file(hole.span.source)
        return read_field(hole.span, file.span(literal_around(file, hole.span)))

    def _literals(self, holes: Sequence[Hole]) -> Iterator[Node]:
        for hole in holes:
            places = [(text, p) for text in self.users.unit.texts.values() for p in text.pieces if p.span == hole.span]
            if hole.refusal or len(places) != len(hole.literals):
                raise RefusedError(hole.refusal or "other code of the source has the same field")
            yield from hole.literals

    def _number(self, hole: Hole, field: Field, flow: SourceFlow) -> FormattedNumber:
        seen = {each.span for each in self.host.constructions}
        in_view = all(use.passed_to and use.file.span(use.passed_to) in seen for use in flow.constructions.values())
        texts = values_at(hole.span, self.host.constructions) | (set() if in_view else {None})
        formattings = list(flow.formattings.values())
        return FormattedNumber(self._launches.modules, field, formattings, hole.before, hole.after, texts)

    def _source_edits(self, holes: Sequence[Hole], name: str, kind: Type, local: Variable | None) -> list[Edit]:
        constant, uses = holes[0].constant, [use for hole in holes for use in hole.uses]
        literals = list(self._literals(holes))
        if (spelling := types.spell(kind)) is None:
            raise RefusedError("its type is not known")
        threading = Threading(self.users, self.program, uses, name, spelling, {}, nvrtc=True)
        if local and (declaration := local.sources[0].parent):
            (removal,) = required([remove_line(declaration)])
            edits = self._device_edits(replace(threading, old=local.name, own_name=True, rewritten=[]), kind)
            return [removal, *(edit for edit in edits if not removal.span.contains(edit.span))]
        if constant is None:
            return self._device_edits(replace(threading, rewritten=literals), kind)
        pragmas = [n.detail for n in self.program.nodes() if n.kind == "loop" and n.detail and n.detail.op == name]
        if self._mentions(name) > len({each.span for each in (*uses, *pragmas)}) + 1:
            raise RefusedError(f"other code uses `{name}` too")
        return [*self._device_edits(threading, kind), *required([self._without_definition(constant)])]

    def of_holes(self, holes: Sequence[Hole]) -> Rewrite:
        """Stop formatting a number into these fields, which are alike, and pass it from every launch."""
        hole, field, uses = holes[0], self._field(holes[0]), [use for each in holes for use in each.uses]
        flow = self._launches.filling(field)
        if not flow.launches:
            raise RefusedError("no launch of it was found")
        number, local = self._number(hole, field, flow), None if hole.constant else self._sole_local(uses)
        number.check()
        typed = self._is_typed_alike(hole)
        if local and not (typed and (not local.type.integer or all(each.integer for each in number.literals.types))):
            local = None
        if declared := local or (hole.constant if hole.constant and hole.constant.role == "global" else None):
            if not typed:
                raise RefusedError(f"the type of `{declared.name}` is not always the same")
            choice = number_types.converted(declared.type, number.literals)
        else:
            choice = number_types.choose(uses, number.literals, typed)
        expression = " ".join(number.formattings[0].expression.split())
        name = hole.constant.name if hole.constant else _name_for(field, expression)
        edits = self._source_edits(holes, name, choice.kind, local)
        self._launches.check_same_source([hole.span, *(edit.span for edit in edits)], edits)
        if not field.key or field.keys.count(field.key) == len(holes):
            edits += (edit for each in number.formattings for edit in each.removal)
        condition = partial(number.condition, choice.kind) if choice.checked else None
        edits += self._launches.passing(flow.launches, choice.kind, partial(number.converted, choice.kind), condition)
        needs = f"needs {'' if number.whole else 'a whole number, '}{limits(choice.kind, expression, '^')}"
        return Rewrite(tuple(edits), needs if choice.checked else "", choice.changes_results or self.reorders)

    @property
    def reorders(self) -> bool:
        """CuPy sums a reduction of one input through CUB, and one of more inputs in another order."""
        return self.host.kind == "ReductionKernel" and "," not in self._inputs
