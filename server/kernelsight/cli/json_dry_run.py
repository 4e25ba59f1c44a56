"""A kernel's dry run in the JSON report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kernelsight.cli.places import line_keys
from kernelsight.model.dry_run import Access, DryRun
from kernelsight.model.kernel import Kernel
from kernelsight.views import dry_runs


def _line(kernel: Kernel, run: DryRun, mark: int) -> Mapping[str, int | None]:
    place = next((each for each in run.places[mark] if each.path == kernel.span.path), None)
    return line_keys(kernel.span.shown_line_at(place)) if place else {"line": None}


def _access(kernel: Kernel, run: DryRun, access: Access) -> dict[str, Any]:
    unit = "sectors" if access.memory.space == "global" else "wavefronts"
    return {
        **_line(kernel, run, access.mark),
        "space": access.memory.space,
        "argument": access.memory.argument,
        "action": access.action,
        "bytes": access.width,
        "requests": round(access.requests),
        f"{unit}_per_request": round(access.cost / access.requests, 2) if access.cost else None,
        "least_per_request": round(access.least / access.requests, 2) if access.cost else None,
        "basis": access.basis,
        "worst_offsets": access.worst or None,
    }


def dry_run(kernel: Kernel) -> dict[str, Any] | None:
    """Totals for the launch are given only where its grid and block are known."""
    if not kernel.dry_runs:
        return {"ran": False, "stopped": kernel.no_dry_run} if kernel.no_dry_run else None
    launch, run = kernel.dry_runs[0]
    is_known, filling = bool(launch.grid and launch.block), dry_runs.filling(kernel, launch)
    return {
        "ran": bool(run.blocks),
        "stopped": run.stopped or None,
        "grid": run.grid if launch.grid else None,
        "block": run.block,
        "block_assumed": not launch.block,
        "blocks_run": run.blocks,
        "basis": run.basis,
        "left_out": [
            {"kind": each.kind, **_line(kernel, run, each.mark), "instruction": each.name or None}
            for each in run.omissions
        ],
        "instructions_per_thread": round(sum(run.executed.values()), 1),
        "mix": {kind: round(times, 2) for kind, times in run.executed.items()},
        "bytes_read": round(dry_runs.global_bytes(run, "read")) if is_known else None,
        "bytes_written": round(dry_runs.global_bytes(run, "write", "atomic")) if is_known else None,
        "flops": round(run.flops) if is_known else None,
        "waves": filling and {"device": filling.device.name, "count": round(filling.waves, 3)},
        "accesses": [_access(kernel, run, each) for each in run.accesses if each.requests],
    }
