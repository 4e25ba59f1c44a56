"""Finds the places where a Python file hands CUDA C++ to a library."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kernelsight.frontends.api import Build, Context, NoCompile
from kernelsight.frontends.embedded.definitions import (
    Definition,
    Library,
    UnreadableError,
    anchor_of,
    constructor_of,
    merged,
    variants,
)
from kernelsight.frontends.python_host import PythonFrontend
from kernelsight.frontends.reasons import reason
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import enter_blindly
from kernelsight.launches.python.values import Site, Symbol, library_name
from kernelsight.model.kernel import Kernel
from kernelsight.model.mapped import MappedText
from kernelsight.model.recent import recent
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import dotted_name, span_of

MAX_UNREAD = 16
"""How many names are listed for one place whose sources cannot be read."""
_NAMED = r"__global__\s+void\s+(\w+)"


@recent(8)
def _calls(tree: ast.Module) -> list[tuple[str, ast.Call]]:
    return [(dotted_name(node.func), node) for node in ast.walk(tree) if isinstance(node, ast.Call)]


class Constructions:
    """The calls of a library's constructors in one file."""

    def __init__(self, library: Library, source: Source, run: Interpreter, at_text: bool = False) -> None:
        """A function is read again if its known callers take none of the branches that make some of its kernels.

        With `at_text`, a source that a file hands to another file's helper counts for the file that it is written in.
        """
        self._library, self._source, self._run, self._at_text = library, source, run, at_text
        for defaults in (True, False):
            spans = [span_of(source, node) for node in self._unreached()]
            for node, function in list(run.functions.items()) if spans else ():
                if function.scope.source == source and any(map(span_of(source, node).contains, spans)):
                    enter_blindly(run, function, defaults=defaults)

    def _handed_over(self, made: Symbol) -> Span | None:
        """The first kernel of a source, if the file that holds it has led to a call in another."""
        program = made.event.program if made.event and self._at_text else None
        if made.site is None or program in (None, made.site.source.path):
            return None
        code = self._library.arguments(made).get("code")
        marks = (
            (code.locate(*e.span()) for e in re.finditer("__global__", code)) if isinstance(code, MappedText) else ()
        )
        return next((span for span in marks if span and span.path == program), None)

    @property
    def _events(self) -> list[Symbol]:
        return [event for event in self._run.events if self._library.calling.made(event.callee)]

    @property
    def by_place(self) -> dict[tuple[ast.AST, Span | None], list[Symbol]]:
        found: dict[tuple[ast.AST, Span | None], list[Symbol]] = {}
        for event in self._events:
            text = self._handed_over(event)
            if event.site and (text or event.site).source == self._source:
                found.setdefault((event.site.node, text), []).append(event)
        return found

    def _unreached(self) -> Iterator[ast.Call]:
        reached = {event.site.node for event in self._events if event.site}
        scope, calling = self._run.scopes[self._source.path], self._library.calling
        for name, node in _calls(self._run.tree(self._source)):
            if name.rpartition(".")[2] in calling.constructors and node not in reached:
                root, _, rest = name.partition(".")
                if calling.made(f"{library_name(self._run.evaluate.lookup(root, scope))}.{rest}".rstrip(".")):
                    yield node

    def read(
        self, define: Callable[[Sequence[Symbol]], Iterable[Definition]], context: Context
    ) -> tuple[list[Definition], list[Build]]:
        """What `define` makes of each place, and a kernel with a reason for each place that cannot be read."""
        found: list[Definition] = []
        unread: list[Build] = []
        for (_, text), made in self.by_place.items():
            try:
                found += [replace(each, shown_at=text) for each in define(made)]
            except UnreadableError as error:
                assert made[0].site
                names = (self._library.arguments(each).get("name") for each in made)
                labels = sorted({str(each) for each in names if isinstance(each, str)}) or [constructor_of(made[0])]
                anchor = text or anchor_of(made[0].site)
                kernels = [Kernel(each, anchor, context.target, reason=str(error)) for each in labels[:MAX_UNREAD]]
                unread.append(NoCompile(kernels, [error.problem] if error.problem else []))
        for node in self._unreached():
            anchor = anchor_of(Site(self._source, node))
            why = reason(
                "no path through the host code that could be read leads to it", anchor, "make it in a function"
            )
            unread.append(NoCompile([Kernel(anchor.text.rpartition(".")[2], anchor, context.target, reason=why)]))
        return found, unread


Planner = Callable[[Definition, Interpreter, Context], Iterable[Build]]


def _builds(library: Library, plan: Planner, source: Source, run: Interpreter, context: Context) -> Sequence[Build]:
    found, unread = Constructions(library, source, run, at_text=True).read(partial(variants, library, run), context)
    return [*unread, *(build for each in merged(found) for build in plan(each, run, context))]


def frontend(library: Library, signs: Sequence[str], plan: Planner) -> PythonFrontend:
    """`plan` gives the builds of one source. A file that uses the library holds one of the `signs`, or a kernel."""
    calling = library.calling
    return PythonFrontend(
        (*signs, "__global__"),
        lambda name: bool(calling.made(name)),
        calling.constructors.keys(),
        _NAMED,
        partial(_builds, library, plan),
    )
