"""A kernel's figures in words, for the hover and the command line alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from kernelsight.binary import occupancy
from kernelsight.binary.figures import assumptions
from kernelsight.binary.figures import block_of as block_of
from kernelsight.binary.figures import occupancy_of as occupancy_of
from kernelsight.binary.opcodes import mix
from kernelsight.binary.sass import is_library_helper
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Instruction
from kernelsight.views import dry_runs
from kernelsight.views.markdown import count


def headline(kernel: Kernel) -> str:
    assert kernel.binary
    parts = [f"{kernel.binary.resources.registers} registers", f"{kernel.binary.instructions} instructions"]
    if found := occupancy_of(kernel):
        parts.append(f"{found.percent}% occupancy{assumptions(block_of(kernel))}")
    return " · ".join(parts)


def instruction_mix(instructions: Sequence[Instruction], zeros: bool = True) -> str:
    return ", ".join(f"{amount} {name}" for name, amount in mix(instructions).items() if amount or zeros)


def _occupancy(kernel: Kernel) -> str:
    found, block = occupancy_of(kernel), block_of(kernel)
    if found is None or kernel.binary is None:
        return f"not known for {kernel.target.arch}"
    text = f"{found.percent}% ({found.warps} of {found.most_warps} warps) at {block.threads} threads per block, "
    text += block.origin if block.shared_known else f"{block.origin}, less dynamic shared memory of unknown size"
    text += f"; limited by {' and '.join(found.limiters)}"
    step = occupancy.next_step(kernel.target.capability, kernel.binary.resources, block.threads, block.shared)
    return f"{text}; shed {count(step[0], 'register')} to reach {step[1].percent}%" if step else text


def _helpers(instructions: Sequence[Instruction]) -> str:
    sizes = Counter(each.function for each in instructions if is_library_helper(each.function))
    names = ", ".join(f"`{name.removeprefix('__cuda_').partition('_')[2]}`" for name in sizes)
    return (
        f"{sizes.total()} of the instructions are in {names}, which run only for operands that need them"
        if sizes
        else ""
    )


def signature_source(kernel: Kernel) -> str:
    return "from a launch" if kernel.signature_source == "launch" else kernel.signature_source


def details(kernel: Kernel) -> list[tuple[str, str]]:
    """Labels and sentences, with code in backticks."""
    rows = []
    if kernel.binary:
        resources, listing = kernel.binary.resources, kernel.listing
        spills = (
            f"{resources.spill_stores:,} B stored, {resources.spill_loads:,} B loaded"
            if resources.spill_stores
            else "none"
        )
        rows += [
            ("Mix", instruction_mix(listing.instructions) if listing else ""),
            ("Helpers", _helpers(listing.instructions) if listing else ""),
            ("Spills", spills),
            (
                "Memory",
                f"{resources.stack:,} B stack, {resources.shared:,} B shared, {resources.constant:,} B constant",
            ),
            ("Occupancy", _occupancy(kernel)),
            *dry_runs.details(kernel),
        ]
    rows += [
        ("Target", kernel.target.describe()),
        ("Signature", f"`{kernel.signature}` ({signature_source(kernel)})" if kernel.signature else ""),
        ("Compiler", kernel.compiler),
    ]
    return [(label, text) for label, text in rows if text]
