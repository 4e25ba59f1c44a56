"""A kernel's SASS or PTX as text to read, each row tied to the source lines that it came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelsight.binary.ptx.listing import read_ptx
from kernelsight.binary.sass_extras import label_addresses, live_registers
from kernelsight.engine.editing.history import ShownKernel
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.model.findings import Fix
from kernelsight.model.jobs import DisassemblyJob, ToolError
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Instruction
from kernelsight.model.moves import Move
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Place, ShownLine, Source
from kernelsight.toolchain.life_ranges import life_ranges
from kernelsight.toolchain.process import Limits
from kernelsight.views import summary

_LABEL = re.compile(r"`\((\.L\w+)\)")


class Row(NamedTuple):
    text: str
    places: tuple[Place, ...] = ()


class Links(NamedTuple):
    """What `MachineCode` has for its own file, for one file."""

    lines: list[list[int]]
    live: dict[int, int]


@dataclass(frozen=True)
class MachineCode:
    text: str
    lines: list[list[int]]
    """For each row, its lines in the present text of the file: the innermost first."""
    live: dict[int, int] = field(default_factory=dict)
    """The most registers that are live at any instruction of a line."""
    others: dict[Path, Links] = field(default_factory=dict)
    """The same for each other file that its code comes from."""


def _comment(text: str) -> Row:
    return Row(f"// {' '.join(text.split())}")


def _header(kernel: Kernel, stale: bool = False, title: str = "") -> list[Row]:
    figures = summary.headline(kernel) if kernel.binary else f"no counts: {kernel.reason or 'compiling…'}"
    lines = [f"{title or kernel.name}{' (STALE: of an earlier version)' if stale else ''}: {figures}"]
    lines += [", ".join(filter(None, (kernel.target.describe(), kernel.compiler)))]
    lines += [f"{kernel.signature} ({summary.signature_source(kernel)})"] if kernel.signature else []
    return [*map(_comment, (*lines, *kernel.notes))]


def _with_source(rows: Iterable[Row], source: Source, texts: Snapshot, numbers: bool = True) -> Iterator[Row]:
    """Puts each run of rows under the line that it came from. One that is not of `source` has its file's name."""
    last: tuple[Place, ...] = ()
    for row in rows:
        if row.places[:1] != last and row.places:
            path, line = row.places[0]
            file = source if path == source.path else texts.peek(path)
            shown = file.shown_line(line) if file else ShownLine(line + 1)
            number = f"line {shown}" if shown.cell else str(shown)
            place = ":".join([path.name] * (file is not source) + [number] * numbers)
            quoted = ": ".join(filter(None, (place, file.line_span(line).text.strip() if file else "")))
            yield Row(_comment(quoted).text, row.places)
        elif last and not row.places and row.text.startswith(" "):
            yield _comment("no line")
        last = row.places[:1]
        yield row


def _sass_rows(instructions: Sequence[Instruction], texts: Iterable[str]) -> Iterator[Row]:
    function = ""
    for instruction, text in zip(instructions, texts, strict=True):
        if instruction.function != function:
            function = instruction.function
            yield from (Row(""), Row(f"{function}:"))
        yield Row(f"  {text}{'  // spill' if instruction.spill else ''}", instruction.places)


async def _live(kernel: Kernel, compiler: JobCompiler) -> list[int]:
    """For each instruction of the listing. Raises ToolError."""
    assert kernel.binary and kernel.listing
    text = await life_ranges(kernel.binary.cubin, Limits(compiler.settings.timeout, compiler.settings.memory))
    found = live_registers(text, kernel.binary.symbol)
    if len(found) != len(kernel.listing.instructions):
        raise ToolError("nvdisasm did not count them for this kernel")
    return found


async def _sass(kernel: Kernel, live: Sequence[int], compiler: JobCompiler) -> list[Row]:
    assert kernel.binary and kernel.listing
    labels = label_addresses((await compiler.run(DisassemblyJob(kernel.binary.cubin))).log)

    def spelt(at: int, instruction: Instruction) -> str:
        text = _LABEL.sub(lambda to: f"{labels[to[1]]:#06x}" if to[1] in labels else to[0], instruction.text)
        return f"{instruction.address:04x}  {live[at] if live else '':>3}  {text}"

    instructions = kernel.listing.instructions
    rows = _sass_rows(instructions, (spelt(*each) for each in enumerate(instructions)))
    return [_comment("Columns: address, live registers, instruction"), Row(""), *rows]


def _ptx(shown: ShownKernel) -> list[Row]:
    assert shown.kernel.binary
    found = read_ptx(shown.kernel.binary.ptx, shown.kernel.binary.symbol, shown.subject.locate)
    missing = _comment("The compiler kept no PTX of this kernel, as happens with link-time optimisation.")
    return [Row(""), *(Row(*each) for each in found)] if found else [missing]


def _present_lines(move: Move, places: Iterable[Place]) -> list[int]:
    moved = (move.line(place.line) for place in places if place.path == move.old.path)
    return [line for line in moved if line is not None]


def _links(move: Move, rows: Iterable[Row], instructions: Iterable[Instruction], live: Iterable[int]) -> Links:
    peaks: dict[int, int] = {}
    for instruction, registers in zip(instructions, live, strict=False):
        for line in _present_lines(move, instruction.places):
            peaks[line] = max(registers, peaks.get(line, 0))
    return Links([_present_lines(move, row.places) for row in rows], peaks)


async def machine_code(
    shown: ShownKernel, ptx: bool, compiler: JobCompiler, now: Snapshot | None = None
) -> MachineCode:
    """`now` has the present texts of other files. Raises ToolError."""
    kernel, rows = shown.kernel, _header(shown.kernel, shown.stale, shown.title)
    then, live = shown.definition.snapshot, list[int]()
    if kernel.listing:
        try:
            live = await _live(kernel, compiler)
        except ToolError as error:
            rows.append(_comment(f"No live registers: {error}"))
        rows += _with_source(_ptx(shown) if ptx else await _sass(kernel, live, compiler), shown.move.old, then)
    elif kernel.binary and not kernel.tool_failed:
        rows.append(_comment("Reading the machine code…"))
    instructions, others = kernel.listing.instructions if kernel.listing else (), {}
    for path in sorted({place.path for row in rows for place in row.places} - {shown.move.old.path}):
        if (old := then.peek(path)) and (new := (now or then).peek(path)):
            others[path] = _links(Move(old, new), rows, instructions, live)
    return MachineCode(_text(rows), *_links(shown.move, rows, instructions, live), others)


def _text(rows: Iterable[Row]) -> str:
    return "".join(f"{row.text}\n" for row in rows)


def _comparable(kernel: Kernel, texts: Snapshot) -> str:
    """Without addresses, label numbers and line numbers, which one new instruction or line would all change."""
    instructions = kernel.listing.instructions if kernel.listing else ()
    rows = _sass_rows(instructions, (_LABEL.sub("<label>", each.text) for each in instructions))
    return _text([*_header(kernel), Row(""), *_with_source(rows, kernel.span.source, texts, numbers=False)])


def before_and_after(fix: Fix, snapshot: Snapshot | None = None) -> dict[str, str]:
    """`snapshot` is that which the fix was verified on."""
    texts = snapshot or Snapshot()
    return {"before": _comparable(fix.before, texts), "after": _comparable(fix.after, texts.edited(fix.edits))}
