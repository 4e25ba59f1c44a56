"""The PTX parser and the shape of control flow, on seeded random input."""

import contextlib
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsight.binary.ptx import flow
from kernelsight.binary.ptx.syntax import Address, Instruction, Negated, PtxError, Vector, parse, parse_instruction

names = st.sampled_from(["%r1", "%rd23", "%tid.x", "_ZZ1kE4tile", "$L__BB0_2", "p", "_", "WARP_SZ"])
integers = st.integers(-(2**63), 2**64 - 1)
simple = names | integers | st.floats(allow_nan=False) | st.builds(Negated, names)
operands = simple | st.builds(Address, names, integers) | st.builds(Vector, st.lists(simple, max_size=4).map(tuple))
instructions = st.builds(
    Instruction,
    st.sampled_from(["ld", "mad", "lop3", "cp"]),
    st.lists(st.sampled_from(["global", "v4", "f32", "L2::128B", "shared::cta", "2d"]), max_size=3).map(tuple),
    st.lists(operands, max_size=4).map(tuple),
    st.sampled_from([None, "%p1", Negated("%p2")]),
    st.just(0),
)
MODULE = """
.version 8.0
.target sm_90
.file 1 "a // b {.cu"
.extern .shared .align 16 .b8 dynamic[];
.global .align 4 .u32 table[2][3] = {{1, 2, 3}, {4, 5, 6}};
.extern .func (.param .b32 out) vprintf (.param .b64 a, .param .b64 b);
.visible .entry k(.param .u64 .ptr .align 1 k_0, .param .align 8 .b8 k_1[24]) .maxntid 128, 1, 1
{
    .reg .pred %p<2>;
    .reg .b32 %r<3>, own;
    .shared .align 4 .v2 .f32 tile[16];
    .loc 1 7 3
    { .reg .pred p; setp.eq.u32 p|%p1, %r1, 0x10; @p bra DONE; DONE: } // a comment; with {
    { .reg .pred p; /* ; */ @!p bra DONE; DONE: }
    .pragma "nounroll";
    call.uni (out), vprintf,
      (a, b);
}
.section .debug_str { $L__info: .b8 1, 2 }
"""


def spelt(operand, space):
    if isinstance(operand, Address):
        return f"[{space}{operand.base}{space}+{space}{operand.offset}]"
    if isinstance(operand, Negated):
        return f"!{operand.name}"
    if isinstance(operand, Vector):
        return "{" + f",{space}".join(spelt(each, space) for each in operand.parts) + "}"
    return f"0d{struct.pack('>d', operand).hex().upper()}" if isinstance(operand, float) else str(operand)


@given(instructions, st.sampled_from(["", " ", "\t", "\r\n  "]))
def test_an_instruction_is_read_as_it_was_written(instruction, space):
    guard = f"@{spelt(instruction.guard, space)} " if instruction.guard else ""
    listed = f"{space},{space}".join(spelt(each, space) for each in instruction.operands)
    text = f"{guard}{'.'.join((instruction.opcode, *instruction.modifiers))} {space}{listed}"
    assert parse_instruction(text) == instruction
    assert parse(f".entry k()\n{{{space}{text};{space}}}").functions["k"].instructions == [instruction]


def test_declarations_and_scopes():
    module = parse(MODULE)
    (kernel,) = module.functions.values()
    assert [(each.name, each.size) for each in module.variables.values()] == [("dynamic", None), ("table", 24)]
    assert [(each.size, each.alignment) for each in kernel.parameters] == [(8, 8), (24, 8)]
    assert kernel.variables["tile"].size == 128
    assert kernel.registers == {"%p0": 1, "%p1": 1, "%r0": 32, "%r1": 32, "%r2": 32, "own": 32, "p@1": 1, "p@2": 1}
    assert kernel.labels == {"DONE@1": 2, "DONE@2": 3}
    assert kernel.instructions == [
        Instruction("setp", ("eq", "u32"), (Vector(("p@1", "%p1")), "%r1", 16), None, 1),
        Instruction("bra", (), ("DONE@1",), "p@1", 1),
        Instruction("bra", (), ("DONE@2",), Negated("p@2"), 1),
        Instruction("call", ("uni",), (Vector(("out",)), "vprintf", Vector(("a", "b"))), None, 1),
    ]


def test_damaged_text_is_read_or_refused():
    generator, refused = random.Random(1), 0
    for _ in range(1500):
        at = generator.randrange(len(MODULE))
        text = MODULE[:at] + generator.choice([*'{}[]();,.-!@|"09e', ""]) + MODULE[at + generator.choice([0, 1, 9]) :]
        refused += 1
        with contextlib.suppress(PtxError):
            parse(text)
            refused -= 1
    assert 100 < refused < 1400


def reached(graph, without=None):
    found = [0] if without != 0 else []
    for node in found:
        found += (each for each in dict.fromkeys(graph[node]) if each not in found and each != without)
    return set(found)


def flattened(parts, headers=()):
    for part in parts:
        if isinstance(part, flow.Loop):
            yield from flattened([part.header, *part.body], (*headers, part.header))
        else:
            yield part, headers


@pytest.mark.parametrize("seed", range(4))
def test_dominators_and_order_of_any_graph(seed):
    generator = random.Random(seed)
    for _ in range(100):
        size = generator.randint(1, 12)
        graph = [[generator.randrange(size) for _ in range(generator.randint(1, 2))] for _ in range(size)]
        nodes, nearest = reached(graph), flow.dominators(graph, 0)
        for node in nodes - {0}:
            chain = [nearest[node]]
            while chain[-1]:
                chain.append(nearest[chain[-1]])
            assert set(chain) == {each for each in nodes - {node} if node not in reached(graph, each)}
        order = dict(flattened(flow.nested_order(graph, 0)))
        position = {node: at for at, node in enumerate(order)}
        assert order.keys() == nodes
        assert all(position[to] > position[node] or to in order[node] for node in nodes for to in graph[node]), graph
