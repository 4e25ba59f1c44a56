"""Spells edits in CUDA C++."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from kernelsight.frontends import spelling
from kernelsight.frontends.api import Callers, Capabilities, Naming, RefusedError, required
from kernelsight.frontends.cuda_cpp.callers import CppCallers
from kernelsight.frontends.cuda_cpp.parameter import Users, runtime_parameter
from kernelsight.frontends.cuda_cpp.thread_edits import CppThreadEdits
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.kernel import Launch
from kernelsight.model.recent import recent
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit
from kernelsight.model.tree import FLOAT32, FLOAT64, INT32, Function, Node, Type, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declared
from kernelsight.syntax.cpp.macros import bare_operator
from kernelsight.syntax.cpp.text import LAUNCH

_PRIMARY = ("name", "number", "builtin", "member", "index", "call", "cast", "unary")


def declared_type(variable: Variable | None) -> str | None:
    """A variable's type in the user's own words, such as `T`; of a pointer, its element's."""
    text = variable.type_node.text if variable and variable.type_node else ""
    return text if re.fullmatch(r"[\w ]+", text) and text != "auto" else None


@recent(2)
def _users(unit: Unit, snapshot: Snapshot) -> Users:
    """The kernels of a unit share the other units that are read for them."""
    return Users(unit, snapshot)


_callers = recent(64)(CppCallers)
"""The instantiations of a kernel have the same launches to be edited."""


def _is_plain_literal(node: Node) -> bool:
    """A number that is formatted in may have no point the next time, and then takes no suffix."""
    written = all(piece.kind != "hole" for piece in node.unit.between(node.start, node.end))
    return node.kind == "number" and written and not node.text.rstrip(" )").endswith(("l", "L"))


def _hides_doubles(node: Node) -> bool:
    return node.type == FLOAT64 and node.kind in ("cast", "call")


def _suffixed(literal: Node) -> Edit | None:
    end = literal.start + len(literal.unit[literal.start : literal.end].rstrip(") \t\r\n"))
    return literal.unit.edit(end, end, "f")


@dataclass(frozen=True)
class CppDialect:
    unit: Unit
    snapshot: Snapshot
    kernel: Declared
    language: Literal["cpp"] = "cpp"

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(device_tables=self, callers=self.callers, thread_edits=CppThreadEdits())

    @cached_property
    def callers(self) -> Callers:
        return _callers(self.users, self.kernel)

    @property
    def users(self) -> Users:
        return _users(self.unit, self.snapshot)

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        return types.arithmetic(op, a, b)

    def spell(self, kind: Type) -> str:
        if (name := types.spell(kind)) is None:
            raise RefusedError("its type is not known")
        return name

    def _own_name(self, kind: Type, near: Node) -> str:
        """As the operands beside it are declared, or else as the file spells the type."""
        operands = (each.variable for each in near.walk() if each.type == kind == near.type)
        if declared := next(filter(None, map(declared_type, operands)), None):
            return declared
        sized = kind.integer and kind != INT32 and re.search(rf"(?<![:\w]){kind}_t\b", near.unit[: near.end])
        return f"{kind}_t" if sized else self.spell(kind)

    def _converted(self, node: Node, name: str) -> list[Edit | None]:
        bare = node.grouped or (node.kind in _PRIMARY and not bare_operator(node))
        return node.wrap(f"({name})" + ("" if bare else "("), "" if bare else ")")

    def _definitions(self, named: Sequence[Naming], spelling_of: Callable[[Naming], str]) -> list[Edit | None]:
        edits = []
        for group in spelling.by_statement(named):
            values = ", ".join(f"{each.name} = {each.uses[0].text.strip('( )')}" for each in group)
            before = group[0].before
            edits.append(spelling.line_above(before.unit, before.start, f"const {spelling_of(group[0])} {values};"))
        return edits

    def cast(self, casts: Sequence[tuple[Node, Type]], named: Sequence[Naming] = ()) -> list[Edit]:
        edits = self._definitions(named, lambda each: self._own_name(each.kind, each.before))
        for node, kind in sorted(casts, key=lambda cast: (cast[0].start, -cast[0].end)):
            name = self._own_name(kind, node)
            if node.parent and flow.is_target(node):
                edits += spelling.spelt_out(node.parent, f"({name}){node.text}", "", [each for each, _ in casts])
            elif node.kind == "cast" and node.detail and node.type.wide and kind.integer:
                functional = node.detail.start == node.start + node.grouped
                edits.append(node.detail.replace(f"({name})" if functional and " " in name else name))
            else:
                edits += self._converted(node, name)
        return required([*edits, *spelling.renamed(named)])

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        if variable.type_node is None:
            raise RefusedError(f"`{variable.name}` is declared together with other variables")
        name = self._own_name(kind, variable.type_node)
        edits = [variable.type_node.replace(name)]
        own = [each.start_byte <= variable.type_node.start < each.end_byte for each in self.kernel.parameters]
        if variable.role == "parameter" and (variable.type_node.unit is not self.kernel.unit or not any(own)):
            raise RefusedError(f"`{variable.name}` is a parameter of a device function")
        for declared in self.users.of(self.kernel.name)[0] if variable.role == "parameter" else ():
            written = declared.parameters[own.index(True)].child_by_field_name("type")
            edits += [declared.unit.edit(written.start_byte, written.end_byte, name)] if written else []
        return required(dict.fromkeys(edits))

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        return runtime_parameter(self.users, self.kernel, program, constant)

    def narrow_floats(self, starters: Sequence[Node], like: Node | None, named: Sequence[Naming] = ()) -> list[Edit]:
        """Beside a `T`, a literal becomes `T(1e-9)`: a suffix would cost a `double` instantiation its precision."""
        body = set(like.ancestors()) if like else set()  # another function's `T` means nothing here
        origins = [each for each in flow.origins(like) if not body.isdisjoint(each.ancestors())] if like else []
        declared = (declared_type(flow.root_variable(node)) for node in origins if node.type == FLOAT32)
        generic = next((name for name in declared if name and not re.fullmatch(r"float\d?", name)), None)
        edits = self._definitions(named, lambda _: generic or "float")
        for node in starters:
            doubles = [each for each in node.walk() if not each.children and each.type == FLOAT64]
            if generic:
                edits += node.wrap(generic, "") if node.grouped else node.wrap(f"{generic}(", ")")
            elif doubles and all(map(_is_plain_literal, doubles)) and not any(map(_hides_doubles, node.walk())):
                edits += map(_suffixed, doubles)
            else:
                edits += self._converted(node, "float")
        return required([*edits, *spelling.renamed(named)])

    def keep_alive(self, variable: Variable, after: Node, real: bool) -> list[Edit]:
        sink, name = f"{variable.name}_sink", declared_type(variable) or self.spell(variable.type)
        loops = "".join(
            f"for (int at{axis} = 0; at{axis} < {extent}; ++at{axis}) " for axis, extent in enumerate(variable.shape)
        )
        value = variable.name + "".join(f"[at{axis}]" for axis in range(len(variable.shape))) if real else "threadIdx.x"
        lines = (f"static __device__ volatile {name} {sink};", f"{loops}{sink} = {value};")
        return required(spelling.line_after(after, line) for line in lines)

    def reshape(self, launch: Launch, block: tuple[int, ...], axis: int) -> list[Edit]:
        return spelling.reshape(launch, block, axis, python=False)

    def opt_in(self, launch: Launch) -> list[Edit]:
        if launch.span is None or launch.shared_span is None:
            raise RefusedError("the launch is not written out")
        kernel, size = LAUNCH.split(launch.span.text)[0].strip(), launch.shared_span.text
        call = f"cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {size});"
        return [spelling.line_before(launch.span, call)]

    def device_table(self, table: Variable, use: Node, function: Function) -> list[Edit]:
        """`__device__` is not allowed on a member, so that moves into the function which reads it."""
        (declared,) = self.unit.declarations.variables[table.name]
        start, end = declared.node.start_byte, declared.node.end_byte
        if declared.node.type != "field_declaration":
            return required([declared.unit.edit(start, start, "__device__ ")])
        copy = re.sub(r"\b(?:static|inline)\s+", "", declared.unit[start:end])
        first = function.body.children[0]
        same_line = first.unit.lines.position(first.start)[0] == first.unit.lines.position(function.body.start)[0]
        indent = " " if same_line or first.span is None else "\n" + first.span.indent
        edits = [first.unit.edit(first.start, first.start, copy + indent)]
        edits += [use.replace(table.name)] if use.text != table.name else []
        mentions = sum(len(re.findall(rf"\b{table.name}\b", text)) for text in self.unit.texts.values())
        return required(
            [*edits, spelling.remove_line(Node("other", declared.unit, start, end))] if mentions == 2 else edits
        )
