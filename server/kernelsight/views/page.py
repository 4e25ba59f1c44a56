"""The kernel report: one HTML page with no script, which loads nothing."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from importlib.resources import files

from kernelsight.binary import occupancy
from kernelsight.binary.devices import DEVICES
from kernelsight.binary.opcodes import mix
from kernelsight.engine.architectures import ARCHITECTURES
from kernelsight.frontends.api import Subject
from kernelsight.model.dry_run import Memory
from kernelsight.model.kernel import Kernel
from kernelsight.rules.support.witnesses import Witness
from kernelsight.views import charts, dry_runs, memory_charts, summary

MAX_REGISTERS = 255
MAX_ACCESSES = 2
_COLUMNS = ("Target", "Registers", "Instructions", "Spilled", "Shared", "Occupancy")


def _sentence(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _paragraph(text: str, style: str) -> str:
    return f'<p class="{style}">{_sentence(text)}</p>'


def _section(title: str, body: str) -> str:
    return f"<section><h2>{title}</h2>{body}</section>"


def _occupancy(kernel: Kernel) -> str:
    if kernel.binary is None or (now := summary.occupancy_of(kernel)) is None:
        return ""
    resources, block = kernel.binary.resources, summary.block_of(kernel)

    def percent(threads: int, registers: int) -> int:
        changed = replace(resources, registers=registers)
        return occupancy.occupancy(kernel.target.capability, changed, threads, block.shared).percent

    sizes = range(occupancy.WARP, occupancy.MAX_BLOCK + 1, occupancy.WARP)
    by_threads = {threads: percent(threads, resources.registers) for threads in sizes}
    by_registers = {registers: percent(block.threads, registers) for registers in range(1, MAX_REGISTERS + 1)}
    return _section(
        "Occupancy by block size",
        charts.percent_curve(by_threads, (block.threads, now.percent), range(0, 1025, 256), "threads per block"),
    ) + _section(
        "Occupancy by registers",
        charts.percent_curve(
            by_registers,
            (resources.registers, now.percent),
            (0, 32, 64, 128, 192, MAX_REGISTERS),
            "registers per thread",
        ),
    )


def _roofline(kernel: Kernel) -> str:
    """Caches serve much of what is asked for, so the true intensity lies between the two marks."""
    launch, run = kernel.dry_runs[0]
    asked, device = dry_runs.global_bytes(run, "read", "write", "atomic"), DEVICES.get(kernel.target.capability)
    if not (device and asked and run.flops and launch.grid and launch.block and dry_runs.is_complete(run)):
        return ""
    moved = defaultdict[tuple[Memory, bool], float](float)
    for access in (each for each in run.accesses if each.memory.space == "global"):
        moved[access.memory, access.action == "read"] += access.moved
    once = sum(min(total, memory.size or total) for (memory, _), total in moved.items())
    marks = {"as asked for": run.flops / asked} | ({"each byte once": run.flops / once} if 1.5 * once < asked else {})
    note = "The most that this much work per byte of global memory allows. Tensor instructions are not counted."
    return _section("Roofline", memory_charts.roofline(device, marks) + _paragraph(note, "note"))


def _dry_run(kernel: Kernel, subject: Subject | None) -> str:
    if not kernel.dry_runs:
        return ""
    witness = Witness(subject or Subject(kernel), *kernel.dry_runs[0])
    poor = sorted(dry_runs.poor_accesses(witness), key=lambda each: each.least - each.cost)
    panels = [
        _section(
            f"Slow access{witness.where(each.mark)}",
            memory_charts.lanes(each) + _paragraph(dry_runs.access_sentence(witness, each), "note"),
        )
        for each in poor[:MAX_ACCESSES]
    ]
    return "".join(panels) + _roofline(kernel)


def _row(kernel: Kernel, own: bool) -> str:
    arch = kernel.target.arch
    name = f"<td>{arch} ({ARCHITECTURES[arch]})</td>" if arch in ARCHITECTURES else f"<td>{arch}</td>"
    if kernel.binary is None:
        return f'<tr>{name}<td colspan="{len(_COLUMNS) - 1}">{_sentence(kernel.reason or "")}</td></tr>'
    resources, found = kernel.binary.resources, summary.occupancy_of(kernel)
    cells = [resources.registers, kernel.binary.instructions, f"{resources.spill_stores:,} B"]
    cells += [f"{resources.shared:,} B", f"{found.percent}%" if found else "not known"]
    return f'<tr class="{"own" if own else ""}">{name}{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'


def _architectures(kernel: Kernel, others: Sequence[Kernel], stale: bool) -> str:
    if not others:
        return _paragraph("Shown once the present text compiles." if stale else "Compiling…", "note")
    rows = "".join(_row(each, each.target.arch == kernel.target.arch) for each in others)
    return f"<table><tr>{''.join(f'<th>{name}</th>' for name in _COLUMNS)}</tr>{rows}</table>"


def _body(kernel: Kernel, others: Sequence[Kernel], stale: bool, subject: Subject | None) -> str:
    if kernel.binary is None:
        return _paragraph(f"No counts: {kernel.reason}." if kernel.reason else "Compiling…", "warning")
    warnings = ["Stale: these figures are of an earlier version."] * stale
    warnings += ["The argument types are assumed."] * (kernel.signature_source == "assumed")
    panels = _dry_run(kernel, subject) + _occupancy(kernel)
    rows = summary.details(kernel)
    if kernel.listing:
        amounts = {str(name): amount for name, amount in mix(kernel.listing.instructions).items()}
        note = _paragraph("Instructions in the code, not how often they run.", "note")
        panels += _section("Instruction mix", charts.bars(amounts) + note)
    details = "".join(f"<dt>{label}</dt><dd>{_sentence(text)}</dd>" for label, text in rows if label != "Mix")
    return "".join(
        [
            _paragraph(summary.headline(kernel), "headline"),
            *(_paragraph(each, "warning") for each in (*warnings, *kernel.notes)),
            f'<div class="panels">{panels}</div>',
            _section("Details", f"<dl>{details}</dl>"),
            _section("Across architectures", _architectures(kernel, others, stale)),
        ]
    )


def page(
    kernel: Kernel, others: Sequence[Kernel] = (), stale: bool = False, subject: Subject | None = None, title: str = ""
) -> str:
    """`others` is the same kernel on each architecture, once that is known. `subject` gives arrays their names."""
    style = files("kernelsight.views").joinpath("page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    name = escape(title or kernel.name)
    return (
        f'<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"<title>{name}</title><style>{style}</style></head>"
        f"<body><h1>{name}</h1>{_body(kernel, others, stale, subject)}</body></html>"
    )
