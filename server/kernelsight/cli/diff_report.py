"""What `kernelsight diff` prints."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from kernelsight.binary.figures import assumptions, block_of
from kernelsight.cli import github_report, json_report, markdown_report, text_report
from kernelsight.cli.markdown_report import COLUMNS
from kernelsight.cli.paths import published, shown
from kernelsight.cli.places import line_keys
from kernelsight.cli.text_report import printable, styled
from kernelsight.gate.comparison import Change, Comparison
from kernelsight.gate.lines import LineChange
from kernelsight.model.findings import REGRESSION, Finding
from kernelsight.model.text import ShownLine
from kernelsight.views.markdown import code, count, sentence

MAX_LABEL = 56
MAX_CODE = 80


class _Row(NamedTuple):
    """The instantiations of one kernel that fared alike, by that which changed most."""

    change: Change
    label: str
    remarks: list[str]


def _status(change: Change) -> str:
    if change.removed:
        return "removed"
    return "changed" if change.earlier else "added"


def _size(change: Change) -> tuple[float, ...]:
    if not change.before or not change.after:
        return change.worse, max((each.registers for each in (change.before, change.after) if each), default=0)
    pairs = ((getattr(change.before, name) or 0, getattr(change.after, name) or 0) for name in COLUMNS)
    return change.worse, sum(abs(new - old) / max(old, new, 1) for old, new in pairs)


def _others(changes: Sequence[Change]) -> str:
    text, ranges = f"{count(len(changes), 'more instantiation')} {_status(changes[0])}", []
    pairs = [(each.before, each.after) for each in changes if each.before and each.after]
    for name, heading in COLUMNS.items():
        if any(steps := [(getattr(new, name) or 0) - (getattr(old, name) or 0) for old, new in pairs]):
            ranges.append(
                f"{heading.split()[0].lower()} "
                + " to ".join(f"{each:+,}" for each in dict.fromkeys([min(steps), max(steps)]))
            )
    return f"{text}: {', '.join(ranges)}" if ranges else text


def _remarks(change: Change, others: Sequence[Change]) -> list[str]:
    kernel, earlier, remarks = change.kernel, change.earlier, []
    if not change.removed and kernel.reason:
        remarks.append(f"not compiled: {kernel.reason}")
    if earlier and not change.removed:
        if earlier.figures is None:
            remarks.append("it had no counts")
        elif earlier.name != kernel.name:
            remarks.append(f"it was `{earlier.name}`")
        elif (was := replace(kernel, signature=earlier.signature).label) != kernel.label and kernel.binary:
            remarks.append(f"it was `{_cut(was, 2 * MAX_CODE)}`")
    if kernel.rests_on:
        remarks.append(f"with {kernel.rests_on}")
    moved = change.before and change.after and change.before.occupancy != change.after.occupancy
    if moved and (assumed := assumptions(block_of(kernel))):
        remarks.append(f"occupancy{assumed}")
    return remarks + ([_others(others)] if others else [])


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def _rows(comparison: Comparison) -> list[_Row]:
    """Those that a baseline would fail come first."""
    groups: dict[object, list[Change]] = {}
    for each in comparison.changes:
        kernel = each.kernel
        key = kernel.span, kernel.name, kernel.target.arch, _status(each), each.after is None
        groups.setdefault(key, []).append(each)
    rows, several = [], len(_targets(comparison)) > 1
    for group in groups.values():
        first, *others = sorted(group, key=_size, reverse=True)
        label = _cut(first.kernel.label, MAX_LABEL) + (f" [{first.kernel.target.arch}]" if several else "")
        rows.append(_Row(first, label, _remarks(first, others)))
    return sorted(rows, key=lambda row: (not row.change.worse, _status(row.change) != "changed"))


def _cells(change: Change, arrow: str) -> list[str]:
    cells = []
    for name in COLUMNS:
        amounts = (getattr(each, name) for each in (change.before, change.after) if each)
        lost = ["none"] if change.before and not change.after and not change.removed else []
        cells.append(arrow.join([*(f"{each:,}" for each in dict.fromkeys(amounts) if each is not None), *lost]))
    return cells


def _mark(change: Change) -> str:
    return {"added": "new", "removed": "removed", "changed": "worse" if change.worse else ""}[_status(change)]


def _targets(comparison: Comparison) -> list[str]:
    kernels = [*comparison.unchanged, *(each.kernel for each in comparison.changes)]
    return sorted({each.target.arch for each in kernels})


def _new_findings(comparison: Comparison) -> list[Finding]:
    """The table already shows the regressions."""
    return [each for result in comparison.results for each in result.new_findings if each.rule != REGRESSION]


def _totals(comparison: Comparison, name: Callable[[Path], str]) -> list[str]:
    revision, changes, unchanged = comparison.revision, comparison.changes, comparison.unchanged
    short = revision.commit[:7]
    against = f"Against `{short}`" if revision.name.startswith(short) else f"Against `{revision.name}` ({short})"
    tally = Counter(map(_status, changes))
    worse, unknown = sum(each.worse for each in changes), sum(each.binary is None for each in unchanged)
    parts = [f"{tally['changed']:,} changed" + (f" ({worse:,} worse)" if worse else "")]
    parts += [f"{tally[status]:,} {status}" for status in ("added", "removed") if tally[status]]
    parts += [f"{len(unchanged) - unknown:,} the same"] + ([f"{unknown:,} not compiled"] if unknown else [])
    if changes or unchanged:
        reached = count(len(changes) + len(unchanged), "kernel")
        first = f"{against}, for {', '.join(_targets(comparison))}: the changes reach {reached}; {', '.join(parts)}."
    else:
        first = f"{against}: the changes reach no kernel."
    lines = [f"{first} {count(len(_new_findings(comparison)), 'new finding')}."]
    lines += (f"The submodule `{name(each)}` differs too, and was not compared." for each in revision.submodules)
    lines += (f"At the revision, `{name(path)}` was not checked: {why}" for path, why in comparison.failures)
    failed = ((each.span.path, each.failure.message) for each in unchanged if each.failure)
    return lines + [f"`{name(path)}` was not checked: {why}" for path, why in dict.fromkeys(failed)]


def _shown_line(line: LineChange, change: Change, comparison: Comparison) -> ShownLine:
    then = comparison.revision.snapshot.peek(line.place.path) if line.removed else None
    return then.shown_line(line.place.line) if then else change.kernel.span.shown_line_at(line.place)


def _where(line: LineChange, change: Change, comparison: Comparison, name: Callable[[Path], str]) -> str:
    return _shown_line(line, change, comparison).after(name(line.place.path))


def _step(line: LineChange) -> str:
    return f"{line.after - line.before:+,}"


def show_text(comparison: Comparison) -> None:
    rows, lines = _rows(comparison), list[Text]()
    grid = [["Kernel", *COLUMNS.values()], *([printable(row.label), *_cells(row.change, " -> ")] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        rest = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
        return "  ".join([cells[0] + " " * (widths[0] - cell_len(cells[0])), *rest])

    for row, cells in zip(rows, grid[1:], strict=True):
        span, mark = row.change.kernel.span, _mark(row.change)
        lines.append(styled(aligned(cells), (f"  {mark}" if mark else "", "bold red" if row.change.worse else "")))
        lines.append(styled(("    " + "; ".join([span.shown_line.after(shown(span.path)), *row.remarks]), "dim")))
        for each in row.change.lines:
            where = _where(each, row.change, comparison, shown) + (" (removed)" if each.removed else "")
            lines.append(styled(f"    {_step(each):>6} at {where}: ", (_cut(each.text, MAX_CODE), "dim")))
    console = Console(soft_wrap=True, highlight=False)
    if lines:
        console.print(styled((aligned(grid[0]), "bold")), *lines, sep="\n", end="\n\n")
    if found := [line for each in _new_findings(comparison) for line in text_report.finding_lines(each)]:
        console.print(*found, sep="\n", end="\n\n")
    console.print(*(styled((each, "bold")) for each in _totals(comparison, shown)), sep="\n")


def show_markdown(comparison: Comparison) -> None:
    table, causes = [], []
    for change, label, remarks in _rows(comparison):
        name = f"**{mark}** {code(label)}" if (mark := _mark(change)) else code(label)
        about = [name, markdown_report.place(change.kernel.span), *map(sentence, remarks)]
        table.append(["<br>".join(about), *_cells(change, " → ")])
        lines = [
            f"  - {_step(each)} at {code(_where(each, change, comparison, published))}"
            + (" (removed)" if each.removed else "")
            + (f": {code(_cut(each.text, MAX_CODE))}" if each.text else "")
            for each in change.lines
        ]
        causes += ["\n".join([f"- {code(label)}", *lines])] if lines else []
    found = markdown_report.findings(_new_findings(comparison))
    markdown_report.write(
        ["### Kernelsight"],
        *([sentence(each)] for each in _totals(comparison, published)),
        markdown_report.table(table) if table else [],
        ["#### Where the instructions changed most", "", *markdown_report.shortened(causes)] if causes else [],
        ["#### New findings", "", *found] if found else [],
    )


def _entry(change: Change, comparison: Comparison) -> dict[str, Any]:
    kernel = change.kernel
    return {
        "status": _status(change),
        "worse": change.worse,
        "path": shown(kernel.span.path),
        **line_keys(kernel.span.shown_line),
        "name": kernel.name,
        "signature": kernel.signature,
        "signature_source": kernel.signature_source,
        "arch": kernel.target.arch,
        "before": change.before and change.before._asdict(),
        "after": change.after and change.after._asdict(),
        "reason": kernel.reason,
        "lines": [
            {"path": shown(each.place.path), **line_keys(_shown_line(each, change, comparison))}
            | {"removed": each.removed, "text": each.text, "before": each.before, "after": each.after}
            for each in change.lines
        ],
    }


def show_json(comparison: Comparison) -> None:
    findings = [
        {"path": shown(result.source.path), **each}
        for result in comparison.results
        for each in json_report.findings_of(result)
        if not each["in_baseline"]
    ]
    report = {
        "version": 1,
        "revision": comparison.revision.commit,
        "kernels": [_entry(each, comparison) for each in comparison.changes],
        "unchanged": len(comparison.unchanged),
        "findings": findings,
        "notes": _totals(comparison, shown)[1:],
    }
    print(json.dumps(report, indent=2))


def show_github(comparison: Comparison) -> None:
    for result in comparison.results:
        github_report.show_file(result, notices=False)


PRINTERS = {"text": show_text, "markdown": show_markdown, "json": show_json, "github": show_github}
