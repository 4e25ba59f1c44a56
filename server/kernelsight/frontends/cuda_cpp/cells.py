"""Plans the compiles of a notebook's CUDA C++ cells. Each is a program of its own, or a header of others."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelsight.frontends.api import Build, Compiler, Context, NoCompile, Outcome
from kernelsight.frontends.cuda_cpp import includes, project
from kernelsight.frontends.cuda_cpp.builds.command import UNKNOWN, Command
from kernelsight.frontends.cuda_cpp.cell_files import CellFile, cell_files, command_for, header_named
from kernelsight.frontends.cuda_cpp.options import Options, options_for
from kernelsight.frontends.cuda_cpp.plan import NvccBuild, completed, reader_for
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.outcomes import noted
from kernelsight.model.cells import Cell
from kernelsight.model.kernel import Kernel
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source, Span
from kernelsight.syntax.cpp.text import without_comments
from kernelsight.syntax.python.module import as_python

_LACKS_FLAGS = (
    "Flags that its `nvcc` line takes from variables are left out; a `kernelsight: flags` comment gives them."
)
_KERNEL = re.compile(r"\b__global__\s+void\s+(?:__launch_bounds__\s*\([^()]*\)\s*)?(\w+)\s*\(")
_DEVICE_CODE = re.compile(r"\b__(?:global|device)__\b")


@dataclass(frozen=True)
class CellBuild(NvccBuild):
    lacks_flags: bool = False
    """Its shell line has flags that only running the notebook gives, so no error of the compiler is certain."""

    async def run(self, compiler: Compiler) -> Outcome:
        """A recipe names a file, from which the cell could not be found again."""
        outcome = await super().run(compiler)
        subjects = [each.updated(recipe=None) for each in outcome.subjects]
        if not self.lacks_flags:
            return replace(outcome, subjects=subjects)
        subjects = [noted(replace(each, problems=()), [_LACKS_FLAGS]) for each in subjects]
        return replace(outcome, subjects=subjects, problems=self.options.problems)


def _lacks_flags(command: Command | None) -> bool:
    unknown = (each for each in (command.words if command else ()) if UNKNOWN in each)
    return any(each.startswith((UNKNOWN, "-D", "-I")) for each in unknown)


def _options(file: CellFile, files: Sequence[CellFile], context: Context) -> Options:
    """Only the cell's own comments give it flags."""
    text = file.text
    alone = Source(file.path, str(text))
    if command := command_for(file, files):
        command = command._replace(words=[each for each in command.words if UNKNOWN not in each])
    options = options_for(alone, alone, context, command)
    placed = ((each, text.locate(each.span.start, each.span.end)) for each in options.problems)
    return options._replace(problems=[replace(each, span=span) for each, span in placed if span])


def _unit(file: CellFile, files: Sequence[CellFile], options: Options, context: Context) -> tuple[Unit, list[CellFile]]:
    """With the cells that it holds. Its main text has the notebook's path, as all its spans have."""
    notebook, held = file.parts[0].source, {file.path: file}
    search = includes.Search(file.path, options.flags, context.snapshot)

    def find(name: str, quoted: bool, includer: Path) -> Source | None:
        includer = file.path if includer == notebook.path else includer
        if header := header_named(name, [includer.parent, *search.folders], file, files):
            return Source(header.path, str(held.setdefault(header.path, header).text))
        return search.find(name, quoted, includer)

    def text_of(header: Source) -> MappedText:
        return without_comments(held[header.path].text if header.path in held else MappedText.of(header))

    unit = includes.unit_of(notebook.path, without_comments(file.text), options.flags, search, find, text_of)
    others = [context.snapshot.read(path) for path in unit.texts if path not in (notebook.path, *held)]
    places = [part for each in held.values() for part in each.parts]
    return completed(unit, options, context, list(filter(None, others)), places), list(held.values())


def _build(unit: Unit, options: Options, own: Sequence[CellFile], lacks_flags: bool, context: Context) -> Build:
    source, magic = own[0].parts[0].source, own[0].magic
    reader = replace(
        reader_for(unit, source, context, with_others=False),
        anchor=Span(source, magic.start, magic.end),
        owns=lambda span: span.start == magic.start or any(each.holds(span) for each in own),
    )
    return CellBuild(source, [reader], options, context.settings.python, lacks_flags)


def _builds(source: Source, context: Context) -> list[Build]:
    """A cell that others include is compiled through the first of them."""
    files = cell_files(source)
    if not any(_DEVICE_CODE.search(each.text) for each in files):
        return []
    options = {file: _options(file, files, context) for file in files}
    units = {file: _unit(file, files, options[file], context) for file in files}
    included = {header for _, held in units.values() for header in held[1:]}
    builds, taken = list[Build](), set[CellFile]()
    for file in sorted(files, key=lambda each: (each in included, each.path.suffix in project.HEADER_SUFFIXES)):
        unit, held = units[file]
        if file not in taken and any(_DEVICE_CODE.search(each.text) for each in held):
            own, lacks_flags = [each for each in held if each not in taken], _lacks_flags(command_for(file, files))
            builds.append(_build(unit, options[file], own, lacks_flags, context))
            taken.update(held)
    return builds


def unread_kernels(source: Source, context: Context) -> list[Kernel]:
    """The kernels of cells that have no magic for C++. Those in a string of Python are another front end's."""
    reasons = {}
    for cell in source.cells:
        if cell.language == "other" and not cell.magics[-1].file.endswith(".py"):
            reasons[cell] = f"a cell under `%%{cell.magics[-1].name}` is not read"
        elif cell.language == "python" and _is_bare_cpp(source, cell):
            reasons[cell] = "its cell has no `%%cuda` or `%%writefile` as its first line"
    return [
        Kernel(found[1], Span(source, *found.span(1)), context.target, reason=why)
        for cell, why in reasons.items()
        for found in _KERNEL.finditer(source.plain, cell.body, cell.end)
    ]


def _is_bare_cpp(source: Source, cell: Cell) -> bool:
    text = source.plain[cell.body : cell.end]
    if not _KERNEL.search(text) or '"""' in text or "'''" in text:
        return False
    return any(each.statement.cell == cell for each in as_python(source).mistakes)


def plan(source: Source, context: Context) -> list[Build]:
    unread = unread_kernels(source, context)
    return [*_builds(source, context), *([NoCompile(unread)] if unread else [])]
