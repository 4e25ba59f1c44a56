"""The files that a notebook's C++ cells write, and the flags that the notebook compiles them with."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelsight.frontends.cuda_cpp.builds.command import UNKNOWN, Command, shell_words
from kernelsight.frontends.cuda_cpp.flags import one_word_each
from kernelsight.model.cells import Cell, Magic
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Source, Span

_SHARED_GROUP = "shared"
"""nvcc4jupyter gives every group the files of this one."""
_NVCC = re.compile(r"(?m)(?:^[ \t]*(?:\w+[ \t]*=[ \t]*)?!?|&&|;)[ \t]*(?:\S*/)?nvcc[ \t]((?:\\\n|[^\n;&|>#])*)")
_GROUP_RUN = re.compile(r"(?m)^[ \t]*%cuda_group_run[ \t](.*)")
_DEFAULTS = re.compile(r"""(?m)^[^#\n]*\bset_defaults\([^()]*\bcompiler_args\s*=\s*(?:"([^"\n]*)"|'([^'\n]*)')""")


@dataclass(frozen=True, eq=False)
class CellFile:
    """What one cell writes, with any that append to it."""

    path: Path
    parts: Sequence[Span]
    magic: Magic
    group: str | None = None
    """For a cell of nvcc4jupyter: the group that it is saved in, or the empty string."""

    @property
    def text(self) -> MappedText:
        whole = MappedText.of(self.parts[0].source)
        return MappedText.concat(each for part in self.parts for each in (whole.cut(part.start, part.end), "\n"))

    def holds(self, span: Span) -> bool:
        return any(part.contains(span) for part in self.parts)


def _option(arguments: str, short: str, long: str) -> str | None:
    """As nvcc4jupyter reads it: only double quotes hold words together."""
    for name, quoted, plain in re.findall(r'(--?[\w-]+)(?:[ =]*"([^"]*)"|[ =]+([^\s"-]\S*))?', arguments):
        if name in (short, long):
            return str(quoted or plain)
    return None


def _file_of(source: Source, cell: Cell) -> CellFile:
    magic, body, folder = cell.magics[-1], [Span(source, cell.body, cell.end)], source.path.parent
    if magic.file:
        return CellFile(Path(os.path.normpath(folder / magic.file)), body, magic)
    name = _option(magic.arguments, "-n", "--name") or f"cell-{cell.number}.cu"
    return CellFile(folder / Path(name).name, body, magic, _option(magic.arguments, "-g", "--group") or "")


def cell_files(source: Source) -> list[CellFile]:
    found: list[CellFile] = []
    for new in (_file_of(source, cell) for cell in source.cells if cell.language == "cpp"):
        appends = new.group is None and {"-a", "--append"} & set(new.magic.arguments.split())
        old = next((each for each in reversed(found) if each.path == new.path), None) if appends else None
        if old:
            found[found.index(old)] = CellFile(old.path, [*old.parts, *new.parts], old.magic)
        else:
            found.append(new)
    return found


def header_named(name: str, folders: Sequence[Path], main: CellFile, files: Sequence[CellFile]) -> CellFile | None:
    """The cell that writes a header: the last one above the includer, or else the first below."""
    paths = {Path(os.path.normpath(folder / name)) for folder in folders}
    groups = (None,) if main.group is None else (main.group, _SHARED_GROUP, None)
    fitting = [each for each in files if each.path in paths and each.group in groups and each is not main]
    above = [each for each in fitting if each.parts[0].start < main.parts[0].start]
    return above[-1] if above else next(iter(fitting), None)


def _nvcc_lines(file: CellFile, files: Sequence[CellFile]) -> Iterator[list[str]]:
    """The arguments of each shell line that compiles a file, before a later cell writes it anew."""
    source, start = file.parts[0].source, file.parts[0].end
    later = (each.magic.start for each in files if each.path == file.path and each.magic.start > start)
    for found in _NVCC.finditer(source.plain, start, min(later, default=len(source.text))):
        words = shell_words(re.sub(r"\$\{?\w+\}?|\{[^{}]*\}", UNKNOWN, found[1].replace("\\\n", " ")))
        if named := [each for each in words if Path(each).name == file.path.name]:
            yield list(one_word_each(each for each in words if each not in named))


def _plugin_arguments(file: CellFile) -> str | None:
    source = file.parts[0].source
    runs = (found[1] for found in _GROUP_RUN.finditer(source.plain, file.parts[0].end))
    own = (each for each in runs if file.group in (_option(each, "-g", "--group"), _SHARED_GROUP))
    given = _option(next(own, "") if file.group else file.magic.arguments, "-c", "--compiler-args")
    defaults = ["".join(each) for each in _DEFAULTS.findall(source.plain, 0, file.magic.start)]
    return defaults[-1] if given is None and defaults else given


def command_for(file: CellFile, files: Sequence[CellFile]) -> Command | None:
    """How the notebook itself compiles a cell, if it says so. Its words may hold `UNKNOWN`."""
    notebook = file.parts[0].path
    words = next(_nvcc_lines(file, files), None) if file.group is None else (_plugin_arguments(file) or "").split()
    return None if words is None else Command(words, notebook.parent, notebook)
