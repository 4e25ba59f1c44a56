"""Says where a kernel's figures are worse than they were, by more than the settings allow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernelsight.binary.figures import ASSUMED_BLOCK, assumptions, block_of, figures_of
from kernelsight.gate.earlier import EarlierKernel
from kernelsight.model.budgets import TOLERANCES, UNITS, Figures
from kernelsight.model.findings import REGRESSION, Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.results import FileResult
from kernelsight.model.settings import Settings
from kernelsight.views.instantiations import grouped, worst
from kernelsight.views.markdown import count


def _losses(kernel: Kernel, before: Figures, after: Figures, threads: int | None, settings: Settings) -> list[str]:
    """`threads` are those of the earlier block, if that was known."""
    losses = []
    for name, tolerance in (TOLERANCES | dict(settings.tolerance)).items():
        old, new = getattr(before, name), getattr(after, name)
        if name == "spill_bytes" and new and not old:
            losses.append(f"it now spills {new:,} bytes")
        elif new - old > tolerance.of(old):
            losses.append(f"{old:,} -> {new:,}{UNITS[name]} (the tolerance is {tolerance.of(old):,})")
    block = block_of(kernel)
    # An assumed block that has become known, or the reverse, says nothing of the kernel.
    comparable = (threads is not None) == block.threads_known or (threads or ASSUMED_BLOCK) == block.threads
    if (
        comparable
        and before.occupancy is not None
        and after.occupancy is not None
        and after.occupancy < before.occupancy
    ):
        other = f" with blocks of {threads} -> {block.threads} threads" if threads not in (None, block.threads) else ""
        losses.append(f"{before.occupancy}% -> {after.occupancy}% occupancy{other}{assumptions(block)}")
    return losses


def complaint(kernel: Kernel, earlier: EarlierKernel | None, settings: Settings) -> str:
    """What follows the kernel's name in a sentence. Empty if it is no worse."""
    after = figures_of(kernel)
    if earlier is None:
        return f"is new, and spills {after.spill_bytes:,} bytes." if after and after.spill_bytes else ""
    if earlier.figures is None:
        return ""
    if after is None:
        return f"has lost its counts: {kernel.reason}."
    if not (losses := _losses(kernel, earlier.figures, after, earlier.threads, settings)):
        return ""
    other = earlier.compiler and earlier.compiler != kernel.compiler
    compilers = f" It was compiled by {earlier.compiler} then, and by {kernel.compiler} now." if other else ""
    return f"is worse than before: {'; '.join(losses)}.{compilers}"


def with_regressions(result: FileResult, earlier: Sequence[EarlierKernel | None], settings: Settings) -> FileResult:
    """One more finding for each kernel that is worse, which names its worst such instantiation."""
    said = {id(kernel): complaint(kernel, old, settings) for kernel, old in zip(result.kernels, earlier, strict=True)}
    findings = list(result.findings)
    for group in grouped(each for each in result.kernels if said[id(each)]):
        kernel = worst(group)
        targets = (kernel.target.arch,) if len(settings.targets) > 1 else ()
        message = f"`{kernel.label}` {said[id(kernel)]}"
        message += f" The same goes for {count(len(group) - 1, 'more instantiation')}." if group[1:] else ""
        findings.append(
            Finding(REGRESSION, "error", kernel.span, message, kernel=kernel.name, targets=targets, known=False)
        )
    return replace(result, findings=tuple(sorted(findings, key=lambda each: (each.span.path, each.span.start))))
