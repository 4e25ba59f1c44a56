"""Finds the places where a Python file makes a CuPy kernel, and plans their compiles."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from kernelsight.frontends.api import Build, Context, NoCompile
from kernelsight.frontends.cupy import generated, jit, raw
from kernelsight.frontends.cupy.definitions import (
    KINDS,
    Definition,
    UnreadableError,
    anchor_of,
    arguments_of,
    constructor_of,
    definitions,
    owner,
)
from kernelsight.frontends.cupy.jit_slice import DECORATOR
from kernelsight.frontends.python_host import PythonFrontend, plan_python
from kernelsight.frontends.reasons import reason
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import enter_blindly
from kernelsight.launches.python.values import Site, Symbol, library_name
from kernelsight.launches.recording import recorded
from kernelsight.model.kernel import Kernel
from kernelsight.model.recent import recent
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import dotted_name, span_of

WORDS = {*KINDS, "rawkernel"}
_NAMED = r"(?:__global__\s+void\s+|rawkernel\([^)]*\)\s*def\s+|\b(?=(?:Elementwise|Reduction)Kernel\())(\w+)"


def _constructs(name: str) -> bool:
    return name.partition(".")[0] == "cupy" and name.rpartition(".")[2] in KINDS


def _watches(name: str) -> bool:
    return name == DECORATOR or _constructs(name)


def _sites(run: Interpreter, source: Source) -> dict[ast.AST, list[Symbol]]:
    sites: dict[ast.AST, list[Symbol]] = {}
    for event in run.events:
        if _constructs(event.callee) and event.site and event.site.source == source:
            sites.setdefault(event.site.node, []).append(event)
    return sites


@recent(8)
def _constructor_calls(tree: ast.Module) -> list[ast.Call]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [node for node in calls if dotted_name(node.func).rpartition(".")[2] in KINDS]


def _unreached(run: Interpreter, source: Source) -> Iterator[ast.Call]:
    reached, scope = _sites(run, source), run.scopes[source.path]
    for node in _constructor_calls(run.tree(source)):
        if node not in reached:
            root, _, rest = dotted_name(node.func).partition(".")
            if _constructs(f"{library_name(run.evaluate.lookup(root, scope))}.{rest}".rstrip(".")):
                yield node


def _reach(run: Interpreter, source: Source) -> None:
    """A function's known callers may take none of the branches that make some of its kernels."""
    for defaults in (True, False):
        spans = [span_of(source, node) for node in _unreached(run, source)]
        for node, function in list(run.functions.items()) if spans else ():
            if function.scope.source == source and any(map(span_of(source, node).contains, spans)):
                enter_blindly(run, function, defaults=defaults)


def _builds(source: Source, run: Interpreter, context: Context) -> Sequence[Build]:
    _reach(run, source)
    recording = recorded(context.snapshot, source.path)
    builds: list[Build] = []
    found: list[Definition] = []
    sites = _sites(run, source).values()
    owners = [(entry, owner(entry, (each for made in sites for each in made))) for entry in recording.entries]
    for made in sites:
        try:
            found += definitions(made, [entry for entry, each in owners if each in made], recording.note, run)
        except UnreadableError as error:
            assert made[0].site
            name = arguments_of(made[0]).get("name")
            label = str(name) if isinstance(name, str) else constructor_of(made[0])
            kernel = Kernel(label, anchor_of(made[0].site), context.target, reason=str(error))
            builds.append(NoCompile([kernel], [error.problem] if error.problem else []))
    for node in _unreached(run, source):
        anchor = anchor_of(Site(source, node))
        why = reason("no path through the host code that could be read leads to it", anchor, "make it in a function")
        builds.append(NoCompile([Kernel(anchor.text.rpartition(".")[2], anchor, context.target, reason=why)]))
    builds += raw.builds([each for each in found if KINDS[each.constructor] == "raw"], run, context)
    builds += (b for each in found if KINDS[each.constructor] != "raw" for b in generated.builds(each, run, context))
    return [*builds, *jit.builds(source, run, recording, context)]


FRONTEND = PythonFrontend(WORDS, _watches, WORDS, _NAMED, _builds)


def plan(source: Source, context: Context) -> Sequence[Build]:
    return plan_python([FRONTEND], source, context)
