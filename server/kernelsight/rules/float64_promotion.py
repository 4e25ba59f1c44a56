"""A literal, argument, accumulator or call pulls float32 arithmetic into float64.

## Why it matters

Most GPUs run FP64 at 1/32 or 1/64 of their FP32 rate, and every GPU pays in registers and conversions. In C++ it
starts at `0.5` for `0.5f`, or at `pow(x, 2)`. In numba every Python float is a float64, in a tuple too, and so are
`float(n)`, `math.pow(x, 2)` and a float32 times an integer.

A kernel's chains of float64 arithmetic are reported together, at the first thing that starts one, and only where
FP64 instructions result. A chain that reads or writes float64 memory, or casts to it by name, is taken as meant.
It is information, not a warning, where a local is declared `double`, where float32 values are only compared or
stored, or where float32 would not do.

## Example

```python
from numba import cuda


@cuda.jit("void(float32[::1])")
def warm(pixels):
    i = cuda.grid(1)
    pixels[i] = pixels[i] * 1.1 + 0.03
```

## Remedy

Write `0.5f`, or `np.float32(0.5)`. In a template, write `T(0.5)`. For a square, write `x * x`.

## Fix safety

The fix narrows everything that starts the chains. It changes results within float32 rounding, so it is marked, and
is in no fix-all. A long sum may lose more than that, and so may data that is very large or very small. It is refused
for a chain with an index, or with a number that float32 cannot hold: see [Fixes](../fixes.md#float32).
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kernelsight.binary.ptx.listing import read_ptx
from kernelsight.frontends.api import Dialect, Naming, Subject
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.kernel import SameFault
from kernelsight.model.machine import Listing, Target
from kernelsight.model.text import Edit, Place
from kernelsight.model.tree import COMPARISONS, FLOAT32, FLOAT64, Function, Node, Type, Variable
from kernelsight.rules.support import is_in_file, naming, own_span, powers, precision, propose, quote
from kernelsight.rules.support.conditions import Prover
from kernelsight.syntax import flow

NAME = "float64-promotion"
MAX_RELATED = 64
_FULL_RATE = ((6, 0), (7, 0), (8, 0), (9, 0), (10, 0))
_UNPUBLISHED = ((10, 1), (10, 7))


def _rate(target: Target) -> str:
    if target.capability in _UNPUBLISHED or target.capability > (12, 1):
        return ""
    share = 2 if target.capability in _FULL_RATE else 32 if target.capability < (8, 0) else 64
    return f", which {target.arch} runs at 1/{share} of its FP32 rate"


def _operands(node: Node) -> list[Node]:
    """What a float64 node is computed from, or compared with."""
    if node.kind == "assign":
        return node.children
    return [] if node.kind == "cast" or node.value is not None else flow.inputs(node)


def _is_tuple(kind: Type) -> bool:
    """Named and mixed ones too, which numba spells as a call."""
    return kind.kind == "tuple" or re.fullmatch(r"(?!(?:aligned_)?record|Array)\w+\(.*\)", kind.name) is not None


def _is_setting(node: Node) -> bool:
    """An entry of a tuple that host code gives the kernel, as a global or an argument."""
    if node.kind not in ("index", "member") or not _is_tuple(node.children[0].type):
        return False
    found = flow.origins(node.children[0])
    return all(each.kind == "name" or _is_setting(each) for each in found)


def _is_plain_float(node: Node) -> bool:
    """Python's `float` of an integer. Unlike `np.float64`, it names no precision."""
    is_builtin = node.kind == "cast" and node.detail is not None and node.detail.text == "float"
    return is_builtin and node.type == FLOAT64 and node.children[0].type.kind in ("int", "uint", "bool")


def _is_given(node: Node) -> bool:
    """A float64 that no constant and no argument stands for. An unpacked entry has no text but its variable's."""
    if node.kind == "name" and node.variable and node.variable.sources:
        return all(each.implied and _is_setting(each) for each in flow.inputs(node))
    return (_is_setting(node) and not node.implied) or _is_plain_float(node)


def _is_double(node: Node) -> bool:
    if node.kind == "assign" or (node.kind == "binary" and node.op in COMPARISONS):
        computes = node.op != "=" and any(child.type == FLOAT64 for child in node.children)
        return computes or node.children[0].type == FLOAT64
    return node.type == FLOAT64


def _chains(program: Function) -> list[list[Node]]:
    """The float64 nodes, grouped by what is computed from what."""
    doubles = [node for node in program.nodes() if _is_double(node)]
    group = {node: [node] for node in doubles}
    for node in doubles:
        for other in _operands(node) if not (node.variable and node.variable.role == "global") else ():
            if other in group and group[other] is not group[node]:
                merged = group[node] + group[other]
                group.update(dict.fromkeys(merged, merged))
    return [
        sorted(chain, key=lambda node: node.start) for chain in {id(chain): chain for chain in group.values()}.values()
    ]


def _is_meant(node: Node) -> bool:
    is_stated = node.kind in ("index", "member", "cast") and not (_is_setting(node) or _is_plain_float(node))
    return node.type == FLOAT64 and node.value is None and is_stated


def _declared(chain: Sequence[Node]) -> list[Variable]:
    """The locals that are declared `double`, other than constants."""
    variables = dict.fromkeys(node.variable for node in chain if node.variable and node.value is None)
    return [each for each in variables if each.role == "local" and each.type_node and each.type_node.text != "auto"]


def _singles(chain: Sequence[Node]) -> list[Node]:
    """The float32 values that go into a chain, and the float32 places that it is stored to."""
    stored = (node.parent.children[0] for node in chain if node.parent and node.parent.kind == "assign")
    around = (*(each for node in chain for each in _operands(node)), *stored)
    return [node for node in around if node.type.kind == "float" and node.type.bits < 64]


def _calling_lines(subject: Subject, lines: set[Place]) -> set[Place]:
    """ptxas loses an inlined line whose number is that of the call, in another file. The PTX still has both."""
    binary = subject.kernel.binary
    statements = read_ptx(binary.ptx, binary.symbol, subject.locate) if binary else ()
    doubles = (each.places for each in statements if ".f64" in each.text and not lines.isdisjoint(each.places[:1]))
    return {place for places in doubles for place in places[1:]}


def _made(chain: Sequence[Node], subject: Subject, listing: Listing) -> int:
    """The FP64 instructions on the lines where a chain computes."""
    work = [
        each for each in chain if each.value is None and each.kind in ("binary", "call", "assign") and each.op != "="
    ]
    places = {place for node in work for place in node.places}
    there = listing.at(places) or listing.at(_calling_lines(subject, places))
    made = [each for each in there if each.category == "FP64"]
    # The float32 sine and cosine have FP64 instructions of their own, but never widen a float.
    lines = (node.span.source.line_span(node.span.line).text for node in work if node.span)
    borrowed = any(re.search(r"(sin|cos|tan)f?\s*\(", line) for line in lines)
    return 0 if borrowed and not any(".F64.F32" in each.opcode for each in made) else len(made)


def _order(starter: Node) -> tuple[bool, int]:
    return starter.type.integer and starter.value is None, starter.start


def _is_exponent_of_double(node: Node) -> bool:
    power = node.parent
    return power is not None and power.op == "**" and node is power.children[1] and power.children[0].type != FLOAT32


def _starters(chain: Sequence[Node], program: Function, python: bool) -> list[Node]:
    """The float64 values that enter a chain; in numba also the integers, as int64 with float32 is float64."""
    entering = [each for node in chain for each in _operands(node) if not flow.is_target(each)]
    found = [
        node
        for node in dict.fromkeys(entering)
        if (node.type == FLOAT64 and (node.value is not None or node.variable in program.parameters))
        or (python and node.type == FLOAT64 and _is_given(node))
        or (python and node.type.integer and node.type.bits > 16 and not _is_exponent_of_double(node))
    ]
    return sorted(found, key=_order)


def _role(starter: Node, program: Function) -> str:
    parent = starter.parent
    if (
        parent
        and parent.kind == "assign"
        and parent.op == "="
        and len(getattr(parent.children[0].variable, "sources", ())) > 1
    ):
        return f"The accumulator `{parent.children[0].text}` starts as {quote(starter)} and so becomes float64"
    if starter.type.integer:
        call = parent if parent and parent.kind == "call" else None
        return (
            f"{quote(call)} returns float64 for an integer"
            if call
            else f"{quote(starter)} is an integer, and that with a float32 gives float64"
        )
    return (
        f"The argument {quote(starter)} is a float64"
        if starter.variable in program.parameters
        else f"{quote(starter)} is a float64"
    )


class _Cause(NamedTuple):
    """Chains that are reported together, and mended together."""

    chain: list[Node]
    starters: list[Node]
    declared: list[Variable]

    @property
    def computes(self) -> bool:
        """Whether float32 values are more than compared or stored."""
        work = (node for node in self.chain if node.op not in ("=", *COMPARISONS))
        return any(each.type == FLOAT32 for node in work for each in _operands(node))

    @classmethod
    def of(cls, causes: Sequence[_Cause]) -> _Cause:
        starters = sorted((node for each in causes for node in each.starters), key=_order)
        declared = dict.fromkeys(variable for each in causes for variable in each.declared)
        return cls([node for each in causes for node in each.chain], starters, list(declared))


def _own_constants(starters: Sequence[Node], python: bool) -> dict[Variable, Node]:
    """The `const double` locals that nothing else reads, each with its value. They are changed where they stand."""
    named = dict.fromkeys(node.variable for node in starters if node.kind == "name" and node.variable and not python)
    return {
        each: each.sources[0].children[1]
        for each in named
        if each.role == "local"
        and each.type_node
        and each.type_node.text == "double"
        and all(flow.is_target(use) or use in starters for use in each.uses)
    }


def _named(program: Function, starters: Sequence[Node], python: bool) -> list[Naming]:
    """A Python parameter that only these nodes read is converted at the top, under its own name."""
    whole = [
        each
        for each in (program.parameters if python else ())
        if len(each.uses) > 1 and not each.sources and all(use in starters for use in each.uses)
    ]
    rebound = [found._replace(uses=each.uses) for each in whole if (found := naming.rebinding(program, each, FLOAT32))]
    rest = [node for node in starters if not any(node in each.uses for each in rebound)]
    return [*rebound, *naming.namings(program, rest, FLOAT32, python)]


def _narrowed(dialect: Dialect, program: Function, cause: _Cause) -> list[Edit]:
    python = dialect.language == "python"
    # A template is lowered once for each instantiation, and the middle of `a < b < c` twice.
    starters = list(
        {
            (id(each.unit), each.start, each.end): each
            for each in sorted(cause.starters, key=lambda each: not each.implied)
        }.values()
    )
    constants = _own_constants(starters, python)
    starters = [node for node in starters if node.variable not in constants]
    starters += (value for value in constants.values() if value.type == FLOAT64)
    named = _named(program, starters, python)
    starters = [node for node in starters if not any(node in each.uses for each in named)]
    retyped = dict.fromkeys(edit for each in (*cause.declared, *constants) for edit in dialect.retype(each, FLOAT32))
    return [*dialect.narrow_floats(starters, _singles(cause.chain)[0], named), *retyped]


def _objection(prover: Prover, cause: _Cause) -> str:
    """In numba another kernel may give a device function float64 data, which a float32 constant would spoil."""
    program = prover.program
    edited = [*cause.starters, *(use for each in cause.declared for use in each.uses)]
    for helper in dict.fromkeys(naming.owner(program, node) for node in edited):
        declared = prover.dialect.language == "cpp" and all(each.type != FLOAT64 for each in helper.parameters)
        if not declared and prover.is_shared(helper):
            return f"other code calls `{helper.name}` too"
    for position, parameter in enumerate(program.parameters if prover.dialect.language == "python" else ()):
        given = (launch.arguments or () for place in prover.uses.places for launch in place.launches)
        dtypes = {each.dtype for arguments in given for each in arguments[position : position + 1]}
        if FLOAT32 in (parameter.type, parameter.type.element) and {"float32", "float64"} <= dtypes:
            return f"another launch passes `{parameter.name}` in float64"
    return precision.objection(cause.chain, cause.starters, program, prover)


def _foremost(subject: Subject, starters: Sequence[Node]) -> Node:
    """One in the kernel's file, unless all the FP64 work stands in others. The compiler may have narrowed that one."""
    instructions = subject.kernel.listing.instructions if subject.kernel.listing else ()
    files = {each.places[0].path for each in instructions if each.category == "FP64" and each.places}
    costly = [node for node in starters if node.span and node.span.path in files] or starters
    return next((node for node in costly if is_in_file(subject, node)), costly[0])


def _finding(subject: Subject, dialect: Dialect, program: Function, cause: _Cause, objection: str) -> Finding:
    starters, declared = cause.starters, cause.declared
    if declared:
        first, text = declared[0].declaration, f"`{declared[0].name}` is declared `double`"
    else:
        first = _foremost(subject, starters)
        text = _role(first, program)
    assert subject.kernel.listing
    made, title = _made(cause.chain, subject, subject.kernel.listing), "Compute in float32"
    fix = (
        Proposal(title, (), refusal=objection)
        if objection
        else propose(title, partial(_narrowed, dialect, program, cause), changes_results=True)
    )
    return Finding(
        NAME,
        "warning" if cause.computes and not declared and not objection else "information",
        own_span(subject, first),
        f"{text}, so float32 data is computed in float64: {made:,} FP64 "
        f"instruction{'s' * (made > 1)} on these lines{_rate(subject.kernel.target)}."
        + f" That may be meant, as {objection}."
        * bool(objection),
        tuple(
            SameFault(node.span, "this widens it too")
            for node in starters[:MAX_RELATED]
            if node.span and node is not first
        ),
        proposals=(fix,),
    )


def _powers(subject: Subject, dialect: Dialect, program: Function, listing: Listing) -> Iterator[Finding]:
    """NVRTC has an overload that stays in float32. The work of nvcc's stands at no line, as it is a subroutine."""
    by_nvcc = dialect.language == "cpp" and not subject.can.no_host_headers
    found = powers.mixed_powers(program) if by_nvcc else ()
    calls = [call for call in found if any("F64" in each.opcode for each in listing.at(call.places))]
    if calls:
        made = sum(each.category == "FP64" for each in listing.instructions)
        message = (
            f"{quote(calls[0])} mixes a float and an integer, so it is computed in float64. The kernel has {made:,} "
            f"FP64 instruction{'s' * (made > 1)}{_rate(subject.kernel.target)}."
        )
        related = tuple(SameFault(each.span, "so is this") for each in calls[1:MAX_RELATED] if each.span)
        fix = powers.in_float32(dialect, calls)
        yield Finding(NAME, "warning", own_span(subject, calls[0]), message, related, proposals=(fix,))


def check(subject: Subject) -> Iterator[Finding]:
    listing, dialect = subject.kernel.listing, subject.dialect
    if not listing or not dialect or not any(each.category == "FP64" for each in listing.instructions):
        return
    if not (program := subject.program):
        return
    yield from _powers(subject, dialect, program, listing)
    prover = Prover(program, dialect, ())
    groups: dict[tuple[bool, bool], list[tuple[_Cause, str]]] = {}
    for chain in _chains(program):
        starters = [node for node in _starters(chain, program, dialect.language == "python") if node.span]
        cause = _Cause(chain, starters, _declared(chain))
        if (
            (starters or cause.declared)
            and _singles(chain)
            and not any(map(_is_meant, chain))
            and _made(chain, subject, listing)
        ):
            objection = _objection(prover, cause)
            groups.setdefault((bool(objection), bool(cause.declared)), []).append((cause, objection))
    for group in groups.values():
        yield _finding(subject, dialect, program, _Cause.of([cause for cause, _ in group]), group[0][1])
