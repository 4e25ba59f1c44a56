"""The line of figures and commands above each kernel."""

from __future__ import annotations

import textwrap
from typing import Literal, NamedTuple

from kernelsight.engine.editing.history import ShownKernel
from kernelsight.model.findings import Finding, Fix
from kernelsight.model.kernel import Kernel
from kernelsight.views import summary

Action = Literal["machineCode", "signature", "report", "fixDiff", "measure"]
MAX_SIGNATURE = 40
MAX_REASON, MAX_REASON_AFTER_FIGURES = 80, 50


class Lens(NamedTuple):
    title: str
    action: Action
    tooltip: str | None = None


def _change(now: Kernel, saved: Kernel | None) -> str:
    if not (saved and saved.binary and now.binary):
        return ""
    after, before = summary.occupancy_of(now), summary.occupancy_of(saved)
    changes = [
        (now.binary.resources.registers - saved.binary.resources.registers, " register", "s"),
        (now.binary.instructions - saved.binary.instructions, " instruction", "s"),
        (after.percent - before.percent if after and before else 0, "% occupancy", ""),
    ]
    parts = [f"{amount:+}{unit}{plural if abs(amount) > 1 else ''}" for amount, unit, plural in changes if amount]
    return f" ({', '.join(parts)} since saved)" if parts else ""


def _signature(shown: ShownKernel) -> str:
    """Nothing where there is one signature that the user wrote down, and nothing to pick."""
    kernel, signatures = shown.kernel, shown.signatures
    if len(signatures) > 1:
        text = kernel.signature if len(kernel.signature) <= MAX_SIGNATURE else kernel.signature[:MAX_SIGNATURE] + "…"
        assumed = ", assumed" if kernel.signature_source == "assumed" else ""
        if kernel.signature not in signatures:  # a preview, of an edit to its parameters
            return text
        siblings = [each.kernel for each in shown.definition.subjects]
        at = signatures.index(kernel.signature) if kernel.preview else siblings.index(kernel)
        return f"{text} ({at + 1} of {len(signatures)}{assumed})"
    if not kernel.binary:
        return "Pick types" if shown.subject.pins else ""
    if kernel.value_source != "known" and kernel.signature_source != "assumed":
        return f"Values {kernel.value_source}"
    if kernel.signature_source == "declared" and not shown.subject.pins:
        return ""
    return f"Types {summary.signature_source(kernel)}"


def fixes_of(shown: ShownKernel, findings: tuple[Finding, ...]) -> list[Fix]:
    own = (finding for finding in findings if finding.kernel_key in ("", shown.kernel.key))
    return list({fix.edits: fix for finding in own for fix in (*finding.fixes, *finding.slower)}.values())


def lenses(shown: ShownKernel, saved: Kernel | None, findings: tuple[Finding, ...]) -> list[Lens]:
    """`findings` are those of the present text."""
    kernel, found = shown.kernel, []
    reason = shown.present.kernel.reason if shown.present else None
    if kernel.binary:
        figures = summary.headline(kernel)
        label = "Stale" if shown.stale else "Preview" if kernel.preview else ""
        found.append(Lens(f"{label}: {figures}" if label else figures + _change(kernel, saved), "machineCode"))
    if reason:
        label, width = ("Now", MAX_REASON_AFTER_FIGURES) if kernel.binary else ("No counts", MAX_REASON)
        whole = f"{label}: {reason.replace('`', '')}"
        found.append(Lens(textwrap.shorten(whole, width, placeholder="…"), "machineCode", whole))
    elif not kernel.binary:
        found.append(Lens("Compiling…", "machineCode"))
    commands = len(found)
    if kernel.binary and not reason:
        found += [Lens("Report", "report"), Lens("Measure", "measure")]
    if fixes_of(shown, findings):
        found.append(Lens("Compare fix", "fixDiff"))
    if signature := _signature(shown):
        is_long = len(shown.signatures) > 1  # it would push the others out of sight
        found.insert(len(found) if is_long else commands, Lens(signature, "signature"))
    return found
