"""Instructions in which threads exchange values: shuffles, votes, and the barriers that count or reduce."""

from __future__ import annotations

import numpy as np

from kernelsight.binary.ptx.syntax import Instruction
from kernelsight.dryrun.costs import WARP
from kernelsight.dryrun.doubts import OPAQUE, ORDER, UNDEFINED, Doubt, Lanes, chosen, of_lanes, spread, union, without
from kernelsight.dryrun.operands import Source, kinds_of, parts_of, source
from kernelsight.dryrun.state import State, Step
from kernelsight.model.dry_run import Fault, FaultKind

_BITS = np.uint32(1) << np.arange(WARP, dtype=np.uint32)
_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def ballot(flags: Lanes) -> Lanes:
    """For each lane, a bit for every lane of its warp."""
    return np.packbits(flags, bitorder="little").view(np.uint32).repeat(WARP)


def member_mask(instruction: Instruction) -> Source:
    return source(instruction.operands[-1], "u32")


def _pooled(state: State, doubt: Doubt, size: int) -> Doubt:
    """The doubt of what is computed from each group of running lanes, and from the fact that just those run."""
    if isinstance(doubt, int) and isinstance(state.meetings, int):
        return doubt | state.meetings
    own = np.where(state.mask, spread(doubt, state.sample.size), np.uint32(0)) | state.meetings
    return np.bitwise_or.reduce(own.reshape(-1, size), axis=1).repeat(size)


def _source_lanes(mode: str, lane: Lanes, given: Lanes, packed: Lanes) -> tuple[Lanes, Lanes]:
    """The lane that each reads, and whether that is within its segment."""
    given, segment = given & 31, packed >> 8 & 31
    first = lane & segment
    last = first | packed & 31 & ~segment
    if mode == "up":
        return lane - given, lane - given >= last
    other = lane + given if mode == "down" else lane ^ given if mode == "bfly" else first | given & ~segment
    return other, other <= last


def _undefined(state: State, mark: int, absent: Lanes, read: Lanes, unsure: Doubt) -> Doubt:
    """The doubt of what is read from a lane that does not take part."""
    sure = absent & (unsure | state.meetings | of_lanes(state.meetings, read) == 0)
    if not sure.any():
        return OPAQUE
    lane = int(sure.argmax())
    kind: FaultKind = "lane idle" if state.sample.exists[read[lane]] else "lane absent"
    fault = Fault(kind, "certain", state.sample.event(mark, lane), amount=int(read[lane]) % WARP)
    return chosen(sure, state.faults.origin(fault), OPAQUE)


def _shuffle(instruction: Instruction) -> Step:
    targets, mode = parts_of(instruction.operands[0]), instruction.modifiers[1]
    passed, given, packed = (source(each, "s32") for each in instruction.operands[1:4])
    members = member_mask(instruction)

    def step(state: State) -> None:
        sample, unsure = state.sample, given.doubt(state) | packed.doubt(state)
        lane = sample.lanes & 31
        other, within = _source_lanes(mode, lane, given.value(state), packed.value(state))
        read = np.where(within, sample.lanes - lane + other, sample.lanes)
        doubt = of_lanes(passed.doubt(state), read)
        if union(unsure):
            doubt = chosen(np.atleast_1d(unsure != 0), _defined(union(passed.doubt(state))), doubt)
        if (absent := state.mask & ~state.mask[read]).any():
            doubt = chosen(
                absent, _undefined(state, instruction.mark, absent, read, unsure | members.doubt(state)), doubt
            )
        state.write(str(targets[0]), sample.full(passed.value(state))[read], doubt | unsure)
        for target in targets[1:]:
            state.write(str(target), within, unsure)
        state.spent += 10

    return step


def _vote(instruction: Instruction) -> Step:
    test, members, mode = source(instruction.operands[1], "pred"), member_mask(instruction), instruction.modifiers[1]

    def step(state: State) -> None:
        voters = ballot(state.mask) & members.value(state)
        yes = ballot(state.sample.full(test.value(state))) & voters
        answers = {"ballot": yes, "any": yes != 0, "all": yes == voters, "uni": (yes == 0) | (yes == voters)}
        doubt = _pooled(state, _defined(test.doubt(state)) | members.doubt(state), WARP)
        state.write(str(instruction.operands[0]), answers[mode], doubt)
        state.spent += 10

    return step


def _defined(doubt: Doubt) -> Doubt:
    """The bits of a vote that came from undefined values may be masked off later, which is not followed."""
    return without(doubt, UNDEFINED) | OPAQUE if union(doubt) & UNDEFINED else doubt


def _across_lanes(instruction: Instruction, kind: str) -> Step:
    """`match` and `redux`, in which each lane looks at every lane of its warp."""
    passed, members, targets = source(instruction.operands[1], kind), member_mask(instruction), instruction.operands[0]
    reduction = next((_REDUCTIONS[each] for each in instruction.modifiers if each in _REDUCTIONS), None)

    def step(state: State) -> None:
        own = state.sample.full(passed.value(state))
        theirs, present = own.reshape(-1, WARP).repeat(WARP, axis=0), ballot(state.mask) & members.value(state)
        if reduction is np.minimum or reduction is np.maximum or reduction is np.bitwise_and:
            answers = [reduction.reduce(np.where(present[:, None] & _BITS, theirs, own[:, None]), axis=1)]
        elif reduction:
            answers = [reduction.reduce(np.where(present[:, None] & _BITS, theirs, 0), axis=1, dtype=own.dtype)]
        else:
            same = np.packbits(theirs == own[:, None], bitorder="little").view(np.uint32) & present
            answers = [same] if "any" in instruction.modifiers else [same * (same == present), same == present]
        doubt = _pooled(state, passed.doubt(state) | members.doubt(state), WARP)
        for target, answer in zip(parts_of(targets), answers, strict=False):
            state.write(str(target), answer, doubt)
        state.spent += 80

    return step


def _active_mask(instruction: Instruction) -> Step:
    """Which lanes run together is up to the GPU."""
    return lambda state: state.write(str(instruction.operands[0]), ballot(state.mask), ORDER)


def _block_vote(instruction: Instruction) -> Step:
    test = source(instruction.operands[-1], "pred")

    def step(state: State) -> None:
        sample = state.sample
        yes, present = (sample.by_block(each).sum(axis=1) for each in (test.value(state) & state.mask, state.mask))
        answer = (
            yes if "popc" in instruction.modifiers else yes > 0 if "or" in instruction.modifiers else yes == present
        )
        doubt = _pooled(state, _defined(test.doubt(state)), sample.stride)
        state.write(str(instruction.operands[0]), answer.repeat(sample.stride), doubt)

    return step


def is_whole_barrier(instruction: Instruction) -> bool:
    """Whether it waits for all the threads of one block, and no others."""
    if not {"arrive", "cluster"}.isdisjoint(instruction.modifiers):
        return False
    return len(instruction.operands) == (3 if "red" in instruction.modifiers else 1)


def decode(instruction: Instruction) -> Step | None:
    """The waiting itself is done before the step."""
    opcode, kinds = instruction.opcode, kinds_of(instruction)
    if opcode == "activemask":
        return _active_mask(instruction)
    if opcode in ("bar", "barrier") and ("warp" in instruction.modifiers or is_whole_barrier(instruction)):
        return _block_vote(instruction) if "red" in instruction.modifiers else lambda _: None
    if "sync" not in instruction.modifiers:
        return None
    if opcode in ("match", "redux") and kinds[0] != "f32":
        return _across_lanes(instruction, kinds[0])
    return _shuffle(instruction) if opcode == "shfl" else _vote(instruction) if opcode == "vote" else None
