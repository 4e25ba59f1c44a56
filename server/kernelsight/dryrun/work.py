"""The kind of work that each PTX instruction does, and its floating-point operations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from kernelsight.binary.ptx.syntax import Instruction, type_bits
from kernelsight.dryrun.floats import is_float
from kernelsight.dryrun.program import Program

_MEMORY = frozenset({"ld", "ldu", "st", "atom", "red", "cp", "ldmatrix", "stmatrix", "tex", "tld4", "suld", "sust"})
_FREE = frozenset({"mov", "cvta"})
"""These mostly leave no machine instruction, and neither do the loads and stores of parameters."""
_OPERATIONS = {"add": 1, "sub": 1, "mul": 1, "div": 1, "fma": 2, "mad": 2}


def category(program: Program, instruction: Instruction) -> str:
    """Empty for one that is not counted."""
    opcode, spaces = instruction.opcode, [each.partition(":")[0] for each in instruction.modifiers]
    if opcode in _FREE or "param" in spaces:
        return ""
    moves = opcode in _MEMORY or (opcode == "wmma" and "mma" not in spaces)
    if opcode.endswith("mma") and not moves:
        return "tensor"
    if moves:
        spaces += sorted({program.variables[name].space for name in program.pointees(instruction)})
        return next((each for each in spaces if each in ("global", "shared", "local", "const")), "global")
    if opcode in ("bar", "barrier", "membar", "fence"):
        return "control"
    if opcode in ("shfl", "vote", "match", "redux", "selp"):
        return "other"
    widths = [
        type_bits(each.removesuffix("x2")) for each in instruction.modifiers if is_float(each) and type_bits(each)
    ]
    return f"FP{max(widths)}" if widths else "integer"


def executed(program: Program, runs: Mapping[int, float]) -> tuple[dict[str, float], float]:
    """Instructions by category, and floating-point operations, given how often each block is run."""
    counts, operations = defaultdict[str, float](float), 0.0
    for at, times in runs.items():
        block = program.blocks[at]
        counts["control"] += times if block.selector else 0
        for each in block.instructions:
            kind = category(program, each)
            counts[kind] += times
            if kind.startswith("FP"):
                operations += times * _OPERATIONS.get(each.opcode, 0) * (2 if each.modifiers[-1].endswith("x2") else 1)
    return {
        kind: count for kind, count in sorted(counts.items(), key=lambda each: -each[1]) if kind and count
    }, operations
