"""Makes one graph of basic blocks of a kernel, with a copy of each function at each call of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from kernelsight.binary.ptx.syntax import (
    Function,
    Instruction,
    Module,
    Negated,
    Variable,
    Vector,
    names_in,
    with_names,
)
from kernelsight.dryrun.doubts import StopError

MAX_INSTRUCTIONS = 16_000
EXIT = 0
"""The number of the block at which threads end, until the blocks are ordered."""
_WARP_WIDE = frozenset({"shfl", "vote", "match", "redux"})
_HARMLESS = frozenset({"vprintf", "malloc", "free"})

Meeting = Literal["", "block", "warp"]


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    """Where threads go next, by the value of `selector`. A block with none is a trap."""
    selector: str = ""
    mark: int = 0
    """Of the instruction that ends it."""
    meeting: Meeting = ""
    """Who waits for whom at its first instruction."""


def _meeting(instruction: Instruction) -> Meeting:
    if instruction.opcode in ("bar", "barrier"):
        return "warp" if "warp" in instruction.modifiers else "block"
    return "warp" if instruction.opcode in _WARP_WIDE and "sync" in instruction.modifiers else ""


class Linker:
    def __init__(self, module: Module, kernel: Function) -> None:
        self._module = module
        self.blocks = [Block()]
        self.registers: dict[str, int] = {}
        self.variables: dict[str, Variable] = dict(module.variables)
        self._size = self._copies = 0
        self.entry = self._new()
        self._copy(kernel, {}, self.entry, EXIT, (), 0)

    def _new(self) -> int:
        self.blocks.append(Block())
        return len(self.blocks) - 1

    def _declare(self, function: Function, passed: dict[str, str], is_kernel: bool) -> dict[str, str]:
        """The new names of what each copy of a function has for itself."""
        self._copies += 1
        self._size += len(function.instructions)
        if self._size > MAX_INSTRUCTIONS:
            raise StopError(f"it has over {MAX_INSTRUCTIONS:,} PTX instructions")
        private = (name for name, each in function.variables.items() if each.space in ("local", "param"))
        names = {} if is_kernel else {name: f"{name}#{self._copies}" for name in (*function.registers, *private)}
        self.registers |= {names.get(name, name): bits for name, bits in function.registers.items()}
        self.variables |= {names.get(name, name): each for name, each in function.variables.items()}
        return names | passed

    def _copy(
        self, function: Function, passed: dict[str, str], at: int, after: int, callers: tuple[str, ...], mark: int
    ) -> None:
        """From the block `at`, returning to `after`. Code that has no line of the user's gets the call's `mark`."""
        names = self._declare(function, passed, is_kernel=not callers)
        starts = {position: self._new() for position in sorted(set(function.labels.values()))}
        labels = {name: starts[position] for name, position in function.labels.items()}
        for position, written in enumerate([*function.instructions, Instruction("ret", (), ())]):
            if position in starts:
                self.blocks[at].targets, at = [starts[position]], starts[position]
            instruction = with_names(written, names)._replace(mark=written.mark or mark) if names else written
            if instruction.guard is None and instruction.opcode not in ("bra", "brx", "ret", "exit", "trap", "call"):
                at = self._append(at, instruction)
                continue
            following = self._new()
            if instruction.guard:
                at = self._guard(at, instruction, following)
            block, operands = self.blocks[at], names_in(Vector(instruction.operands))
            block.mark = instruction.mark
            if instruction.opcode == "bra":
                block.targets = [labels[operands[0]]]
            elif instruction.opcode == "brx":
                block.selector, block.targets = operands[0], [labels[e] for e in function.jump_tables[operands[1]]]
            elif instruction.opcode in ("ret", "exit"):
                block.targets = [after if instruction.opcode == "ret" else EXIT]
            elif instruction.opcode == "call":
                self._call(instruction, at, following, (*callers, function.name))
            elif instruction.opcode != "trap":
                self.blocks[self._append(at, instruction._replace(guard=None))].targets = [following]
            at = following

    def _append(self, at: int, instruction: Instruction) -> int:
        if meeting := _meeting(instruction):
            self.blocks[at].targets = [self._new()]
            at = self.blocks[at].targets[0]
            self.blocks[at].meeting = meeting
        self.blocks[at].instructions.append(instruction)
        return at

    def _guard(self, at: int, instruction: Instruction, following: int) -> int:
        """A predicate is a branch around its instruction. Returns the block for that."""
        assert instruction.guard
        block, inner = self.blocks[at], self._new()
        block.selector, block.mark = names_in(instruction.guard)[0], instruction.mark
        block.targets = [inner, following] if isinstance(instruction.guard, Negated) else [following, inner]
        return inner

    def _call(self, call: Instruction, at: int, following: int, callers: tuple[str, ...]) -> None:
        position = next(number for number, each in enumerate(call.operands) if isinstance(each, str))
        name, results = str(call.operands[position]), names_in(Vector(call.operands[:position]))
        arguments = names_in(Vector(call.operands[position + 1 : position + 2]))
        callee, block = self._module.functions.get(name), self.blocks[at]
        if name == "__assertfail":
            return
        if callee and name not in callers:
            formal = [each.name for each in (*callee.results, *callee.parameters)]
            self._copy(callee, dict(zip(formal, results + arguments, strict=False)), at, following, callers, call.mark)
            return
        block.targets = [following]
        takes_pointer = any(each not in self.variables or self.variables[each].size != 4 for each in arguments)
        if callee:
            why = "it calls a function recursively"
        elif name in self.registers:
            why = "it calls a function through a pointer"
        elif name not in _HARMLESS and (takes_pointer or not results):
            why = f"it calls `{name}`, whose code is linked later"
        else:
            return
        block.instructions.append(Instruction("stop", (why,), (), None, call.mark))
