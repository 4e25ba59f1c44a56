"""Which accesses of shared memory ptxas joins into wider ones. The machine code says whether it did."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from kernelsight.binary.ptx.syntax import Address, Instruction, type_bits
from kernelsight.dryrun.program import results
from kernelsight.model.dry_run import Action, SharedWidth

Merged = dict[int, tuple[int | None, int]]
"""By an instruction's position in its block: its offset in the wider access, and that one's width.

The offset is None where ptxas unrolled a loop, and joined what one instruction does on several trips.
"""
_ACTIONS: dict[str, Action] = {"ld": "read", "st": "write"}


def width_of(instruction: Instruction) -> int:
    count = next((int(each[1:]) for each in instruction.modifiers if each in ("v2", "v4", "v8")), 1)
    return count * max(map(type_bits, instruction.modifiers)) // 8


def _runs(instructions: Sequence[Instruction]) -> Iterator[dict[int, int]]:
    """Accesses of one kind from one value of one register, as their positions by their offsets."""
    runs: dict[tuple[str, str], dict[int, int]] = {}
    for position, each in enumerate(instructions):
        address = next((operand for operand in each.operands if isinstance(operand, Address)), None)
        if address and each.opcode in _ACTIONS and each.modifiers[0] == "shared":
            runs.setdefault((each.opcode, address.base), {}).setdefault(address.offset, position)
        for key in [(opcode, name) for name in results(each) for opcode in _ACTIONS if (opcode, name) in runs]:
            yield runs.pop(key)
    yield from runs.values()


def merged(instructions: Sequence[Instruction], widths: Collection[SharedWidth], in_loop: bool) -> Merged:
    found: Merged = {}
    for run in _runs(instructions) if widths else ():
        for width in (16, 8, 4):
            for start in sorted(offset for offset in run if offset % width == 0):
                members = {run[at]: at - start for at in range(start, start + width) if at in run}
                own = [instructions[position] for position in members]
                seen = any(SharedWidth(each.mark, _ACTIONS[each.opcode], width) in widths for each in own)
                enough = len(members) > 1 and width // 2 < sum(map(width_of, own)) <= width
                if seen and enough and found.keys().isdisjoint(members):
                    found |= {position: (offset, width) for position, offset in members.items()}
        for position in run.values() if in_loop else ():
            each = instructions[position]
            narrowest = min((e.width for e in widths if e[:2] == (each.mark, _ACTIONS[each.opcode])), default=0)
            if narrowest > width_of(each):
                found.setdefault(position, (None, narrowest))
    return found
