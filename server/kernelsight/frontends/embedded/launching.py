"""Finds all the launches in Python of a kernel that is written in CUDA C++, and passes them one more argument."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.cuda_cpp import project
from kernelsight.frontends.embedded.addresses import inserted
from kernelsight.frontends.embedded.calling import Calling
from kernelsight.frontends.embedded.fields import Field, literal_around
from kernelsight.frontends.embedded.formatting import Formatting
from kernelsight.frontends.embedded.sources import SourceFlow, Stage
from kernelsight.frontends.hostcode import expressions
from kernelsight.frontends.hostcode.expressions import Expression
from kernelsight.frontends.hostcode.following import Use
from kernelsight.frontends.hostcode.modules import Modules, uneditable
from kernelsight.frontends.hostcode.naming import Speller
from kernelsight.frontends.spelling import line_before
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import Type
from kernelsight.syntax.python.scopes import Scopes

_LOADS = re.compile(r"\b(?:RawKernel|RawModule|SourceModule|declare_device|read_text|open)\b")


def _strings(file: Scopes) -> Iterator[tuple[ast.Constant, str]]:
    """Without docstrings."""
    constants = (node for node in file.nodes if isinstance(node, ast.Constant))
    return (
        (node, node.value)
        for node in constants
        if isinstance(node.value, str) and not isinstance(file.parents[node], ast.Expr)
    )


@dataclass(frozen=True)
class PythonLaunches:
    modules: Modules
    head: Span
    """Where the kernel's parameters are written."""
    kernel: str
    sole: bool = False
    """Its source has no other kernel."""
    inputs: int = 0
    """How many inputs a kernel has whose outputs follow them. None of a raw kernel's arguments is an output."""
    calling: Calling = field(default_factory=Calling)
    _flows: dict[object, SourceFlow] = field(default_factory=dict, compare=False)

    def _starts(self, span: Span, waiting: Field | None) -> Iterator[Use]:
        if span.is_python:
            file = self.modules.file(span.source)
            yield Use(file, literal_around(file, span), stage=Stage("text", waiting))
            return
        holders = [span.path, *project.including(span.path, self.modules.snapshot)]
        names = "|".join(re.escape(path.name) for path in holders)
        for file in map(self.modules.file, self.modules.sources_holding(path.stem for path in holders)):
            for node, text in _strings(file):
                if re.search(rf"#\s*include\s*[<\"](?:[^\n]*/)?(?:{names})[>\"]", text):
                    yield Use(file, node, stage=Stage("text", alone=False))
                elif re.fullmatch(rf"(?:\S*/)?(?:{names})", text) and not _is_built(file, node):
                    yield Use(file, node, stage=Stage("path", waiting))

    def flow_from(self, span: Span) -> SourceFlow:
        starts = list(self._starts(span, None))
        if (key := tuple(starts)) not in self._flows:
            self._flows[key] = SourceFlow(self.modules, self.kernel, self.sole, self.calling).run(starts)
        return self._flows[key]

    @cached_property
    def flow(self) -> SourceFlow:
        return self.flow_from(self.head)

    def filling(self, hole: Field) -> SourceFlow:
        """What becomes of the text around a field, with the value that fills it."""
        flow = SourceFlow(self.modules, self.kernel, self.sole, self.calling)
        if hole.style != "f-string":
            return flow.run(list(self._starts(hole.span, hole)))
        (start,) = self._starts(hole.span, None)
        assert isinstance(start.node, ast.expr)
        flow.formattings[start.node] = Formatting(start.file, start.node, hole.key)
        return flow.run([replace(start, value=expressions.read(self.modules, start.file, hole.key, start.node))])

    def check_same_source(self, spans: Iterable[Span], edits: Sequence[Edit]) -> None:
        """Refuses if one of the texts at some places is also part of a source that lacks another."""
        if not self.flow.launches:
            raise RefusedError("no launch of it was found")
        for span in (self.head, *spans):
            flow = self.flow_from(span)
            differing = flow.constructions.keys() ^ self.flow.constructions.keys()
            for use in ((flow.constructions | self.flow.constructions)[key] for key in differing):
                raise RefusedError(f"{use.file.where(use.node)} makes a kernel from only a part of the same source")
            for old in flow.replaced:
                if not isinstance(old, str) or any(old in edit.text for edit in edits):
                    raise RefusedError("`replace` may change the text of the new parameter")

    def check_options(self, macros: Collection[str], flags: Sequence[str]) -> None:
        """Refuses unless each construction defines these macros just as some flags do."""

        def defining(options: Iterable[object]) -> list[str]:
            texts = (re.sub("^-[DU]", "", str(each)) for each in options)
            return sorted(text for text in texts if any(word in macros for word in re.findall(r"\w+", text)))

        for call, use in ((key[0], use) for key, use in self.flow.constructions.items()):
            assert isinstance(call, ast.Call)
            written = [each.value for each in call.keywords if each.arg in ("options", None)]
            written += call.args[2:3] if not self.inputs else []
            options = self.modules.constant(use.file, written[0]) if written else ()
            if not isinstance(options, tuple | list) or defining(options) != defining(flags):
                raise RefusedError(f"the options on {use.file.where(call)} may give it another value")

    def _appended(self, launch: Use, text: str) -> list[Edit]:
        call, file = launch.node, launch.file
        assert isinstance(call, ast.Call)
        if not self.inputs:
            edits = self.calling.appended(file, call, text)
        elif len(call.args) < self.inputs or any(isinstance(each, ast.Starred) for each in call.args[: self.inputs]):
            edits = []
        else:
            edits = [inserted(file, call, self.inputs, text)]
        if not edits:
            raise uneditable(file, call, f"`{self.kernel}`")
        return edits

    def passing(
        self,
        launches: Sequence[Use],
        kind: Type,
        convert: Callable[[str], str] = str,
        condition: Callable[[str, str], str] | None = None,
    ) -> list[Edit]:
        """`condition` is what to assert first, given the value's text and that of NumPy's class of integers."""
        speller, edits = Speller(self.modules), list[Edit]()
        dtype = "bool_" if kind.kind == "bool" else str(kind)

        def scalar(launch: Use, name: str) -> str:
            return speller.library(
                launch, [f"{home}.{name}" for home in self.calling.scalars], ("import numpy as np", f"np.{name}")
            )

        for launch, text in speller.at_each(launches):
            if condition:
                statement = launch.file.statement_of(launch.node)
                inside = launch.file.scope_of(launch.node) is not launch.file.scope_of(statement)
                if inside or not isinstance(statement, ast.Expr | ast.Assign | ast.Return):
                    raise RefusedError(f"the launch on {launch.file.where(statement)} is not a statement of its own")
                test = condition(text, scalar(launch, "integer"))
                edits.append(line_before(launch.file.span(statement), f"assert {test}"))
            edits += self._appended(launch, f"{scalar(launch, dtype)}({convert(text)})")
        return [*speller.imports, *dict.fromkeys(edits)]

    def passing_constant(self, value: str, kind: Type) -> list[Edit]:
        return self.passing([replace(each, value=Expression((value,))) for each in self.flow.launches], kind)


def _is_built(file: Scopes, node: ast.AST) -> bool:
    """Whether a file's name stands in a list, as the sources of an extension do. C++ launches those."""
    listed = any(isinstance(each, ast.List | ast.Tuple) for each in file.ancestors(node))
    return listed and not re.search(r"\b(?:RawKernel|RawModule|SourceModule|declare_device)\b", file.source.text)


def loaded_by_python(snapshot: Snapshot, head: Span, kernel: str) -> PythonLaunches | None:
    """The launches of a kernel in a C++ file, if strings of Python code name both the kernel and such a file."""
    if head.source.holds_python:  # a kernel in a C++ cell is not edited if another cell names it
        return None
    modules, named = Modules(snapshot, head.path), re.compile(rf"['\":]{kernel}['\"<]")
    asking = [each for each in modules.sources_holding([kernel]) if named.search(each.text)]
    notebooks = [each for each in modules.sources_holding([kernel], ".ipynb") if named.search(each.text)]
    if not asking and not notebooks:
        return None
    stems = [path.stem for path in (head.path, *project.including(head.path, snapshot))]
    for notebook in (each for each in notebooks if any(f"{stem}." in each.text for stem in stems)):
        raise RefusedError(f"{notebook.path.name} may launch `{kernel}`, and cannot be edited")
    if not asking:
        return None
    loading = (each for each in modules.sources_holding(stems) if each in asking or _LOADS.search(each.text))
    if not any(stem in text for each in loading for _, text in _strings(modules.file(each)) for stem in stems):
        return None
    found = PythonLaunches(modules, head, kernel)
    if not found.flow.lookups:
        raise RefusedError(f"{asking[0].path.name} may launch `{kernel}` in a way that cannot be edited")
    return found if found.flow.launches else None
