"""A kernel's blocks in the order in which they run, and what can be known of them without running them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kernelsight.binary.ptx import flow
from kernelsight.binary.ptx.syntax import Address, Instruction, Vector, names_in, parse
from kernelsight.dryrun.doubts import StopError
from kernelsight.dryrun.linking import EXIT, MAX_INSTRUCTIONS, Block, Linker

_NO_RESULT = frozenset({"st", "red", "cp", "membar", "fence", "prefetch", "nanosleep", "stop", "stmatrix", "sust"})
_CARRY_ADDRESSES = frozenset({"mov", "add", "sub", "mad", "cvt", "cvta", "selp", "and", "or", "xor"})


def results(instruction: Instruction) -> list[str]:
    opcode, operands = instruction.opcode, instruction.operands
    waits = opcode in ("bar", "barrier") and "red" not in instruction.modifiers
    if waits or opcode in _NO_RESULT or not operands or isinstance(operands[0], Address):
        return []
    return names_in(operands[0])


def sources(instruction: Instruction) -> list[str]:
    return names_in(Vector(instruction.operands[1:] if results(instruction) else instruction.operands))


@dataclass(eq=False)
class Loop:
    """The blocks from its header to its latch. Every trip but the last ends at the latch, which does nothing."""

    header: int
    latch: int = 0
    exits: list[int] = field(default_factory=list)
    """The blocks that branch out of it, other than to a trap."""

    def __contains__(self, block: int) -> bool:
        return self.header <= block <= self.latch


class Effects(NamedTuple):
    """What some blocks may change."""

    registers: Sequence[str]
    """Of those that are read afterwards."""
    stored: frozenset[str]
    """Variables in shared and local memory."""
    updated: frozenset[str]
    """The same, for atomics."""
    meets: bool
    """Whether threads wait for each other there."""


class Program:
    """Threads always run the lowest block that any of them is at, and so come together again as soon as they can."""

    def __init__(self, ptx: str, symbol: str) -> None:
        """Raises PtxError and StopError."""
        if ptx.count(";") > 2 * MAX_INSTRUCTIONS:
            raise StopError(f"it has over {MAX_INSTRUCTIONS:,} PTX instructions")
        module = parse(ptx)
        if symbol not in module.functions:
            raise StopError("the compiler gave no PTX for it")
        linked = Linker(module, module.functions[symbol])
        self.parameters = module.functions[symbol].parameters
        self.registers, self.variables = linked.registers, linked.variables
        self.blocks: list[Block] = []
        self.loops: dict[int, Loop] = {}
        """By latch."""
        self.enclosing: list[tuple[Loop, ...]] = []
        """For each block, the outermost first."""
        self._order(linked)
        self.size = sum(len(block.instructions) for block in self.blocks)
        self.exit = len(self.blocks) - 1
        self.successors = [block.targets for block in self.blocks]
        self.joins = flow.dominators(flow.predecessors(self.successors, range(len(self.blocks))), self.exit)
        """Where the ways from a block meet again. A block that can only end in a trap has no entry."""
        for at, block in enumerate(self.blocks):
            for loop in self.enclosing[at]:
                loop.exits += [at] if any(each not in loop and each in self.joins for each in block.targets) else []
        self._effects: dict[tuple[int, int, int], Effects] = {}

    def _order(self, linked: Linker) -> None:
        old = linked.blocks

        def past_jumps(number: int) -> int:
            seen = set()
            while not old[number].instructions and len(old[number].targets) == 1 and number not in seen:
                seen.add(number)
                number = old[number].targets[0]
            return number

        graph = [[past_jumps(each) for each in block.targets] for block in old]
        numbers: dict[int, int] = {}

        def place(parts: Iterable[int | flow.Loop], loops: tuple[Loop, ...]) -> None:
            for part in parts:
                if isinstance(part, flow.Loop):
                    loop = Loop(len(self.blocks))
                    place([part.header, *part.body], (*loops, loop))
                    loop.latch = len(self.blocks)
                    self.loops[loop.latch] = loop
                    self.blocks.append(Block(targets=[loop.header]))
                    self.enclosing.append((*loops, loop))
                else:
                    numbers[part] = len(self.blocks)
                    self.blocks.append(old[part])
                    self.enclosing.append(loops)

        place([*(each for each in flow.nested_order(graph, past_jumps(linked.entry)) if each != EXIT), EXIT], ())
        for number, at in numbers.items():
            latches = {loop.header: loop.latch for loop in self.enclosing[at]}
            old[number].targets = [latches.get(numbers[each], numbers[each]) for each in graph[number]]

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    @cached_property
    def named(self) -> frozenset[str]:
        """The variables and special registers that it uses."""
        return frozenset(name for each in self.instructions() for name in sources(each) if name not in self.registers)

    @cached_property
    def dominators(self) -> dict[int, int]:
        return flow.dominators(self.successors, 0)

    @cached_property
    def _written(self) -> list[set[str]]:
        return [{name for each in block.instructions for name in results(each)} for block in self.blocks]

    @cached_property
    def live(self) -> list[set[str]]:
        """For each block, the registers whose values on entry may still be read."""
        live: list[set[str]] = []
        for block in self.blocks:
            read = {block.selector}
            for instruction in reversed(block.instructions):
                read.difference_update(results(instruction))
                read.update(sources(instruction))
            live.append(read & self.registers.keys())
        changed = True
        while changed:
            changed = False
            for at in reversed(range(len(live))):
                size = len(live[at])
                for target in self.successors[at]:
                    live[at] |= live[target] - self._written[at]
                changed |= len(live[at]) > size
        return live

    @cached_property
    def lasting(self) -> set[str]:
        """The registers that hold a value from one block to another."""
        return set().union(*self.live)

    def last_uses(self, block: int) -> dict[str, int]:
        """For the registers that only one block needs, the position after which it does not. Loops keep their tests."""
        instructions = self.blocks[block].instructions
        found = {name: at for at, each in enumerate(instructions) for name in (*results(each), *sources(each))}
        tested = {name for each in instructions if each.opcode == "setp" for name in sources(each)}
        tested.add(self.blocks[block].selector)
        return {n: at for n, at in found.items() if n in self.registers and n not in self.lasting and n not in tested}

    @cached_property
    def _pointees(self) -> dict[str, frozenset[str]]:
        """The variables in shared and local memory that each register may point into."""
        found = {n: frozenset([n]) for n, each in self.variables.items() if each.space in ("shared", "local")}
        own = {each.name for each in self.parameters}
        flows: list[tuple[list[str], list[str]]] = []  # the empty name stands for all memory
        for each in self.instructions() if found else ():
            if each.opcode in _CARRY_ADDRESSES:
                flows.append((results(each), sources(each)))
            elif each.opcode == "st":
                flows.append(([""], names_in(each.operands[1])))
            elif each.opcode == "ld" and "global" not in each.modifiers and own.isdisjoint(sources(each)):
                flows.append((results(each), [""]))
        changed = True
        while changed:
            changed = False
            for targets, origins in flows:
                for name in origins:
                    for target in targets if name in found else ():
                        if not found[name] <= found.get(target, frozenset()):
                            found[target], changed = found[name] | found.get(target, frozenset()), True
        return found

    def pointees(self, instruction: Instruction) -> frozenset[str]:
        """The variables in shared and local memory that an instruction's first address may be in."""
        address = next((each for each in instruction.operands if isinstance(each, Address)), None)
        if address is None or instruction.modifiers[:1] in (("global",), ("param",)):
            return frozenset()
        spaces = {each.partition(":")[0] for each in instruction.modifiers}
        anywhere = (name for name, each in self.variables.items() if each.space in spaces - {"global", "param"})
        return self._pointees.get(address.base) or frozenset(anywhere)

    @cached_property
    def _changed_memory(self) -> list[tuple[frozenset[str], frozenset[str]]]:
        def reached(block: Block, opcodes: Sequence[str]) -> frozenset[str]:
            return frozenset().union(*(self.pointees(each) for each in block.instructions if each.opcode in opcodes))

        stores = ("st", "cp", "stmatrix", "wmma")
        return [(reached(block, stores), reached(block, ("atom", "red"))) for block in self.blocks]

    def effects(self, first: int, end: int, then: int) -> Effects:
        """Of the blocks from `first` up to `end`, for threads that go on at `then`."""
        if (first, end, then) not in self._effects:
            memory, live = self._changed_memory[first:end], self.live[then]
            self._effects[first, end, then] = Effects(
                sorted(set[str]().union(*(live & each for each in self._written[first:end]))) if live else (),
                frozenset().union(*(stored for stored, _ in memory)),
                frozenset().union(*(updated for _, updated in memory)),
                any(block.meeting for block in self.blocks[first:end]),
            )
        return self._effects[first, end, then]

    def decided_by(self, branch: int) -> tuple[int, Effects]:
        """Where a branch's ways meet again, and what may happen on one of them and not on another."""
        join = self.joins.get(branch, self.exit)
        join = join if join > branch else self.exit
        first = next((loop.header for loop in self.enclosing[branch] if join not in loop), branch + 1)
        return join, self.effects(first, join, join)

    def reaches(self, start: int, block: int) -> bool:
        return block in flow.reverse_postorder(self.successors, start)

    def always_reaches(self, start: int, block: int) -> bool:
        while start not in (block, self.exit):
            start = self.joins.get(start, self.exit)
        return start == block
