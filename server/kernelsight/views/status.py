"""One word for how far a file's figures can be relied on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from kernelsight.engine.configuration import Mistake
from kernelsight.engine.editing.history import ShownKernel
from kernelsight.engine.report import Report, Stage
from kernelsight.model.findings import TOOL_ERROR

State = Literal[
    "none", "compiling", "bad settings", "tool missing", "tool failed", "stale", "no counts", "assumed types", "ready"
]


class Status(NamedTuple):
    state: State
    detail: str = ""


def status(report: Report, shown: Sequence[ShownKernel], mistakes: Sequence[Mistake] = ()) -> Status:
    kernels = report.kernels
    if crash := next((finding for finding in report.findings if finding.rule == TOOL_ERROR), None):
        return Status("tool failed", crash.message)
    if not report.subjects and not shown:
        return Status("none")
    if report.stage < Stage.CHECKED:
        return Status("compiling")
    if mistakes:
        return Status("bad settings", f"It goes on without what is not valid. {'; '.join(e.text for e in mistakes)}")
    if failure := next((kernel.failure for kernel in kernels if kernel.failure), None):
        return Status("tool missing" if failure.tool_missing else "tool failed", failure.message)
    if stale := [each.kernel.name for each in shown if each.stale]:
        return Status("stale", f"The figures of {', '.join(stale)} are of an earlier version.")
    if kernels and not any(kernel.binary for kernel in kernels):
        return Status("no counts", f"{kernels[0].name}: {kernels[0].reason}")
    callers = [each.kernel for each in report.subjects if not kernels]
    if callers and not any(kernel.binary for kernel in callers):
        return Status("no counts", f"{callers[0].name}, of {callers[0].span.path.name}: {callers[0].reason}")
    if assumed := dict.fromkeys(k.name for k in kernels or callers if k.binary and k.signature_source == "assumed"):
        return Status("assumed types", f"The argument types of {', '.join(assumed)} are a guess.")
    return Status("ready")
