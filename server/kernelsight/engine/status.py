"""One word for how far a file's figures can be relied on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from kernelsight.engine.history import Shown
from kernelsight.engine.report import Report, Stage

State = Literal["none", "compiling", "tool missing", "tool failed", "stale", "no counts", "assumed types", "ready"]


class Status(NamedTuple):
    state: State
    detail: str = ""


def status(report: Report, shown: Sequence[Shown]) -> Status:
    kernels = report.kernels
    if not report.subjects and not shown:
        return Status("none")
    if report.stage < Stage.CHECKED:
        return Status("compiling")
    if failed := [kernel for kernel in kernels if kernel.tool_failed]:
        why = failed[0].reason or failed[0].notes[-1]
        return Status("tool missing" if "install" in why else "tool failed", why)
    if stale := [each.kernel.name for each in shown if each.stale]:
        return Status("stale", f"The figures of {', '.join(stale)} are of an earlier version.")
    if kernels and not any(kernel.binary for kernel in kernels):
        return Status("no counts", f"{kernels[0].name}: {kernels[0].reason}")
    if assumed := dict.fromkeys(k.name for k in kernels if k.binary and k.signature_source == "assumed"):
        return Status("assumed types", f"The argument types of {', '.join(assumed)} are a guess.")
    return Status("ready")
