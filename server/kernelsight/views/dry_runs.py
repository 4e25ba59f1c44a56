"""A dry run's figures in words, with code in backticks."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from kernelsight.binary import occupancy
from kernelsight.binary.devices import DEVICES, Device
from kernelsight.model.dry_run import Access, DryRun
from kernelsight.model.kernel import Kernel, Launch
from kernelsight.model.text import Place
from kernelsight.rules.support.access_costs import amount, is_telling
from kernelsight.rules.support.witnesses import Witness
from kernelsight.views.markdown import count

POOR = {"global": 3.0, "shared": 1.9}
"""From this multiple of the least cost on, an access gets an inlay hint."""
_NOUNS = {"read": "Load", "write": "Store", "atomic": "Atomic update"}


class Filling(NamedTuple):
    device: Device
    waves: float
    """The grid's blocks, as a multiple of those that the device runs at once."""


def filling(kernel: Kernel, launch: Launch) -> Filling | None:
    device = DEVICES.get(kernel.target.capability)
    if not device or not kernel.binary or not launch.grid or not launch.threads:
        return None
    fitting = occupancy.occupancy(kernel.target.capability, kernel.binary.resources, launch.threads, launch.shared or 0)
    return Filling(device, prod(launch.grid) / (fitting.blocks * device.multiprocessors)) if fitting.blocks else None


def global_bytes(run: DryRun, *actions: str) -> float:
    """What the threads ask for, whether or not a cache has it."""
    return sum(each.moved for each in run.accesses if each.memory.space == "global" and each.action in actions)


def is_complete(run: DryRun) -> bool:
    """Whether its counts take in every trip of every loop."""
    return not run.stopped and all(each.kind != "later trips" for each in run.omissions)


def scaled(value: float, unit: str) -> str:
    power = min(max(len(f"{value:.0f}") - 1, 0) // 3, 5)
    return f"{value / 1000**power:.{3 if power else 4}g} {' kMGTP'[power].strip()}{unit}"


def _lines(run: DryRun, kind: str, kernel: Kernel) -> str:
    places = (each for omission in run.omissions if omission.kind == kind for each in run.places[omission.mark][-1:])
    lines = [kernel.span.shown_line_at(each) for each in sorted(set(places)) if each.path == kernel.span.path]
    return f" on line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""


def _scope(kernel: Kernel, launch: Launch, run: DryRun) -> str:
    if not run.blocks:
        return f"not run: {run.stopped}"
    parts = [
        f"{run.blocks} of {count(prod(run.grid), 'block')}"
        if launch.grid
        else "the first block of a grid that is not known"
    ]
    if not launch.block:
        parts.append(f"with {count(prod(run.block), 'thread')} assumed")
    parts += [f"stopped early: {run.stopped}"] if run.stopped else []
    kinds = {each.kind for each in run.omissions}
    if "middle trips" in kinds:
        parts.append(f"only the first and last trips of long loops{_lines(run, 'middle trips', kernel)}")
    if "later trips" in kinds:
        parts.append(f"only the first trips of loops whose end was not worked out{_lines(run, 'later trips', kernel)}")
    if names := sorted({f"`{each.name}`" for each in run.omissions if each.name}):
        parts.append(f"no results of {', '.join(names)}")
    ran = {each for each, _ in kernel.dry_runs}
    if left := sum(each not in ran for each in kernel.launches):
        parts.append(f"{left} more of its launches not run")
    return "; ".join(parts)


def _grid(found: Filling, launch: Launch) -> str:
    blocks, device = prod(launch.grid or ()), found.device
    if blocks < device.multiprocessors:
        return (
            f"too small: {count(blocks, 'block')} for the {device.multiprocessors} multiprocessors of the {device.name}"
        )
    if found.waves < 1:
        return f"fills {found.waves:.0%} of the blocks that the {device.name} runs at once"
    return f"fills the GPU: {amount(found.waves)} times the blocks that the {device.name} runs at once"


def details(kernel: Kernel) -> Iterator[tuple[str, str]]:
    """Labels and sentences for the kernel as a whole."""
    if kernel.no_dry_run:
        yield "Dry run", f"not run: {kernel.no_dry_run}"
    for launch, run in kernel.dry_runs[:1]:
        basis = {"certain": "", "data": ", with made-up data", "assumed": ", with assumed sizes"}[run.basis]
        least = "" if is_complete(run) else "at least "
        if run.executed:
            mix = ", ".join(f"{amount(times)} {kind}" for kind, times in run.executed.items() if times >= 0.05)
            yield "Executed", f"{least}{amount(sum(run.executed.values()))} PTX instructions per thread{basis}: {mix}"
        if run.executed and launch.grid and launch.block:
            read, written = (scaled(global_bytes(run, *each), "B") for each in (["read"], ["write", "atomic"]))
            yield (
                "Work",
                f"{least}{read} read and {written} written in global memory, {scaled(run.flops, 'FLOP')}{basis}",
            )
        if found := filling(kernel, launch):
            yield "Grid", _grid(found, launch)
        yield "Dry run", _scope(kernel, launch, run)


def accesses_at(run: DryRun, line: Place) -> list[Access]:
    return [each for each in run.accesses if line in run.places[each.mark] and each.requests]


def poor_accesses(witness: Witness) -> list[Access]:
    return [e for e in witness.run.accesses if e.excess >= POOR[e.memory.space] and is_telling(witness, e)]


def label(access: Access) -> str:
    """For an inlay hint."""
    mark = "?" if access.basis == "assumed" else ""
    if access.memory.space == "shared":
        return f"{amount(access.excess)}-way conflict{mark}"
    return f"{amount(access.cost / access.requests)} sectors{mark}"


def access_sentence(witness: Witness, access: Access) -> str:
    space, array = access.memory.space, witness.array(access.memory, access.mark)
    text = f"{_NOUNS[access.action]} of {count(access.width, 'byte')} per thread, {array} in {space} memory: "
    if not access.cost:
        return f"{text}its cost depends on the data."
    if access.basis == "assumed" and access.excess >= POOR[space] and not is_telling(witness, access):
        return f"{text}its cost depends on values that the launch does not show."
    cost, least = amount(access.cost / access.requests), amount(access.least / access.requests)
    if space == "global":
        text += f"{cost} sector{'s' * (cost != '1')} per request" + (
            f", where {least} would do" if cost != least else ""
        )
    elif cost == least:
        text += "no bank conflict"
    else:
        text += f"bank conflict of {amount(access.excess)} ways ({cost} wavefronts per request, where {least} would do)"
    is_assumed = access.basis == "assumed" or not witness.launch.block
    return f"{text}, with an assumed launch." if is_assumed else f"{text}."
