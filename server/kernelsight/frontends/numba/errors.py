"""Finds the expression that one of numba's errors is about, and the device calls that lead to it."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from kernelsight.agent.messages import Position
from kernelsight.agent.messages.numba import NumbaError
from kernelsight.binary.ptxas import memory_limit
from kernelsight.frontends.numba.slicer import Slice
from kernelsight.frontends.numba.wording import Evidence, say
from kernelsight.launches.python.values import library_name
from kernelsight.model.kernel import Problem, Related
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.python.module import span_of

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PLACE = re.compile(r"(/kernelsight/\d+/\w+\.py)(?: \(|\", line )(\d+)")


class Failure(NamedTuple):
    problem: Problem
    names: frozenset[str]
    """Every name on the lines that it passes through."""
    callees: tuple[str, ...]
    """The last name of the function, attribute or global that numba could not type."""
    for_any_types: bool = False
    """Whether no other argument types could mend it."""
    undefined: Span | None = None
    """The global name that it is about, if that has no value."""


def locate(position: Position, units: Mapping[str, MappedText]) -> Span | None:
    file, line, column, end_line, end_column = position
    text = units[file]
    return text.locate(text.lines.offset_of_byte(line - 1, column), text.lines.offset_of_byte(end_line - 1, end_column))


def may_depend_on_types(error: NumbaError) -> bool:
    """Whether other argument types might compile."""
    return error["stage"] == "compile" and not re.search(r"is not defined|Untyped global|ptxas", error["message"])


def _nodes(cut: Slice, within: Span) -> Iterator[tuple[Span, ast.AST]]:
    """The expressions and statements inside a span, the outer ones first."""
    for function in cut.functions:
        source = function.scope.source
        if span_of(source, function.node).contains(within):
            nodes = (node for node in ast.walk(function.node) if isinstance(node, ast.expr | ast.stmt))
            yield from ((span, node) for node in nodes if within.contains(span := span_of(source, node)))
            return


def _on_line(text: str, line: Span, cut: Slice) -> Span:
    """Where numba names only a line: the variable that the error is about."""
    variable = re.search(r"Cannot unify .* for '(\w+)", text)
    for function in cut.functions:
        source = function.scope.source
        if variable and span_of(source, function.node).contains(line):
            names = (each for each in ast.walk(function.node) if isinstance(each, ast.Name) and each.id == variable[1])
            stores = [span_of(source, each) for each in names if isinstance(each.ctx, ast.Store)]
            return max(stores, key=lambda span: (span.line <= line.line, span.start), default=line)
    return line


def _chain(error: NumbaError, text: str, cut: Slice) -> list[Span]:
    chain = [span for position in error["chain"] if (span := locate(position, cut.units))]
    named = _PLACE.search(text)
    if named and named[1] in cut.units and named[1] not in (position[0] for position in error["chain"]):
        line = cut.units[named[1]].locate_line(int(named[2]) - 1)
        chain[:0] = [_on_line(text, line, cut)] if line else []
    return chain


def _returned(cut: Slice) -> list[Span]:
    kernel = cut.functions[0]
    returns = (each for each in ast.walk(kernel.node) if isinstance(each, ast.Return) and each.value)
    return [span_of(kernel.scope.source, each) for each in returns if ast.unparse(each) != "return None"][:1]


def _function_at(cut: Slice, span: Span) -> str:
    functions = (each for each in cut.functions if span_of(each.scope.source, each.node).contains(span))
    return next((each.name for each in functions), "it")


def _related(chain: list[Span], own: Span, cut: Slice) -> Iterator[Related]:
    if chain and chain[0] != own:
        yield Related(chain[0], f"The error is here, in `{_function_at(cut, chain[0])}`")
    for inner, call in itertools.pairwise(chain):
        if call != own:
            yield Related(call, f"`{_function_at(cut, inner)}` is called here")


def read_error(error: NumbaError, cut: Slice, fallback: Span) -> Failure:
    """At the innermost place in the open file, with the rest of the chain of calls as related places."""
    text = _COLOUR.sub("", error["message"])
    chain = _chain(error, text, cut)
    if re.search(r"No conversion from .* to none", text) and len(chain) <= 1:
        chain = _returned(cut) or chain
    exact = [node for span, node in (_nodes(cut, chain[0]) if chain else ()) if span == chain[0]]
    node = next((each for each in exact if not isinstance(each, ast.Expr)), None)
    meanings = (value for (_, name), value in cut.references.items() if name == getattr(node, "id", None))
    said = say(Evidence(error["kind"], text, node, library_name(next(meanings, None)).removeprefix("builtins.")))
    if said.node:
        chain[0] = span_of(chain[0].source, said.node)
    own = next((span for span in chain if span.path == fallback.path), fallback)
    problem = Problem(own, said.message, tuple(_related(chain, own, cut)), memory_limit(text))
    if chain and own != chain[0]:
        file, line = chain[0].path.name, chain[0].shown_line
        message = f"In `{_function_at(cut, chain[0])}` ({file}, line {line}): {said.message}"
        problem = replace(problem, message=message, elsewhere=(file, line.number), detail=said.message)
    lines = " ".join(span.source.line_span(span.line).text for span in chain)
    callee = node.func if isinstance(node, ast.Call) else node
    last = getattr(callee, "attr", None) or getattr(callee, "id", None)
    undefined = chain[0] if chain and re.search(rf"name '{re.escape(chain[0].text)}' is not defined", text) else None
    names = frozenset(re.findall(r"\w+", lines))
    return Failure(problem, names, (last,) if last else (), said.for_any_types, undefined)
