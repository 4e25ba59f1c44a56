"""Converts a variable once, under a name of its own, where several of its uses would each need a cast."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kernelsight.frontends.api import Naming
from kernelsight.model.tree import Function, Node, Type, Variable
from kernelsight.syntax import flow


def owner(program: Function, node: Node) -> Function:
    root = [node, *node.ancestors()][-1]
    return next((each for each in program.reached() if each.body is root), program)


def _takes_a_statement(statement: Node, python: bool) -> bool:
    """Whether another can stand before it."""
    block, unit = statement.parent, statement.unit
    if block is None or block.kind != "block" or block.op == ";":
        return False
    if not python:
        return unit[block.start] == "{" and not (block.parent and block.parent.op == "switch_statement")
    starts_line = not unit[unit.lines.starts[unit.lines.position(statement.start)[0]] : statement.start].strip()
    suite = block.parent is None or block.parent.kind in ("if", "loop")
    return suite and starts_line and not statement.text.startswith("elif")


def first_statement(function: Function) -> Node | None:
    """Of a Python function, after its docstring."""
    code = (each for each in function.body.children if not (each.op == ";" and each.children[0].op == "Constant"))
    return next((each for each in code if _takes_a_statement(each, python=True)), None)


def _statement_before(uses: Sequence[Node], variable: Variable, python: bool) -> Node | None:
    """The last statement that runs before each of some uses, if the variable keeps its value from there on."""
    first, last = min(uses, key=lambda use: use.start), max(uses, key=lambda use: use.start)
    for statement in first.ancestors():
        block = statement.parent
        if block and block in last.ancestors() and _takes_a_statement(statement, python):
            end = next(each for each in (last, *last.ancestors()) if each.parent is block).end
            writes = [use for use in variable.uses if flow.is_target(use) and statement.start <= use.start < end]
            conditional = not python and re.search(r"#\s*(?:if|el|endif)", statement.unit[block.start : end])
            declared = variable.declaration
            inside = declared and declared.unit is statement.unit and statement.start <= declared.start < end
            return None if writes or conditional or inside else statement
    return None


def _fresh(variable: Variable, kind: Type, near: Node) -> str:
    base = variable.name.rpartition(".")[2]
    base = base if variable.role in ("local", "parameter") else base.lower()
    name = f"{base}_f32" if kind.kind == "float" else f"{base}{'_' * base[-1].isdigit()}32"
    while re.search(rf"\b{name}\b", near.unit):
        name += "_"
    return name


def namings(program: Function, nodes: Sequence[Node], kind: Type, python: bool) -> list[Naming]:
    """For the variables that stand more than once among some nodes that are to be cast."""
    groups: dict[tuple[Variable, Function], list[Node]] = {}
    for node in nodes:
        variable = node.variable if node.kind == "name" and not flow.is_target(node) else None
        if variable and not variable.escapes and not variable.qualifiers & {"volatile", "__shared__", "static", "&"}:
            groups.setdefault((variable, owner(program, node)), []).append(node)
    return [
        Naming(_fresh(variable, kind, uses[0]), kind, uses, before)
        for (variable, _), uses in sorted(groups.items(), key=lambda group: min(use.start for use in group[1]))
        if len(uses) > 1 and (before := _statement_before(uses, variable, python))
    ]


def rebinding(program: Function, parameter: Variable, kind: Type) -> Naming | None:
    """A parameter of a Python function is converted at the top, under its own name."""
    before = first_statement(owner(program, parameter.uses[0]))
    return Naming(parameter.name, kind, parameter.uses[:1], before) if before else None
