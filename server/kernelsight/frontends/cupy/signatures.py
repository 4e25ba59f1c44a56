"""The arguments that a generated kernel is compiled for, and the comments that pin them."""

from __future__ import annotations

import ast
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

from kernelsight.agent.messages.cupy import Operand
from kernelsight.frontends.api import Outcome
from kernelsight.frontends.outcomes import excused, noted
from kernelsight.frontends.reasons import PIN_SIGNATURE
from kernelsight.frontends.signatures.kinds import spell_array
from kernelsight.frontends.signatures.pins import pin_edit, pinned_argument
from kernelsight.launches.python import dtypes
from kernelsight.launches.recording import Recorded
from kernelsight.model.findings import Proposal
from kernelsight.model.kernel import Argument, Kernel, Launch, Problem, SignatureSource
from kernelsight.model.text import Span
from kernelsight.syntax.python.module import parse_expression

MAX_SIGNATURES = 4
KEYWORDS = ("axis", "keepdims", "size")


def filled(shape: Sequence[int | None]) -> tuple[int, ...]:
    """An unknown extent is taken to be large, but not so large that indices need 64 bits."""
    return tuple(extent or {1: 1 << 20, 2: 4096, 3: 256, 4: 64}.get(len(shape), 8) for extent in shape)


class Call(NamedTuple):
    """A launch, with what else decides the generated code."""

    launch: Launch
    keywords: Mapping[str, Any]
    certain: bool = True
    """False if a run-time condition may keep these arguments from this kernel."""
    strides: tuple[Any, ...] = ()


def must_compile(launch: Launch) -> bool:
    """Whether a launch has its dtypes for certain, or by a default, and nothing guards it against them."""
    dtypes_of = [[each.dtype for each in given.arguments or ()] for given in (launch, launch.proved)]
    return (dtypes_of[0] == dtypes_of[1] or bool(launch.rests_on)) and launch.guards.isdisjoint(("caught", "types"))


def _is_zero_dimensional(argument: Argument) -> bool:
    """CuPy takes NumPy's as a scalar."""
    return argument.shape == () and argument.library not in (None, "numpy")


def _spell(argument: Argument) -> str:
    """The output of a reduction has no shape, and is spelt with one axis."""
    if _is_zero_dimensional(argument):
        return f"{argument.dtype}[()]"
    return spell_array(
        str(argument.dtype), 1 if argument.shape is None else len(argument.shape), argument.layout or "C"
    )


@dataclass(frozen=True)
class Signature:
    arguments: tuple[Argument, ...]
    """Each has a dtype and a shape, but the output of a reduction has no shape."""
    source: SignatureSource
    launches: tuple[Launch, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    certain: bool = True
    """Whether the program must fail if this does not compile."""
    sized: bool = False
    """Whether the extents and axes are the program's own."""
    notes: tuple[str, ...] = ()
    strides: tuple[Any, ...] = ()

    @property
    def text(self) -> str:
        named = [f"{name}={value!r}" for name, value in self.keywords.items() if name != "size"]
        return f"({', '.join([*map(_spell, self.arguments), *named])})"

    @property
    def operands(self) -> list[Operand]:
        strides = [*self.strides, *[None] * len(self.arguments)]
        return [_operand(each, steps) for each, steps in zip(self.arguments, strides, strict=False)]

    def label(self, kernel: Kernel) -> Kernel:
        return replace(
            kernel, signature=self.text, signature_source=self.source, launches=self.launches, passing="generated"
        )


def _operand(argument: Argument, strides: list[int] | None) -> Operand:
    operand = Operand(dtype=str(argument.dtype))
    if _is_zero_dimensional(argument):
        operand["shape"] = []
    elif argument.shape:
        operand["shape"] = shape = list(filled(argument.shape))
        itemsize = dtypes.split(operand["dtype"])[1] // 8
        if strides:
            operand["strides"] = strides
        elif argument.layout == "F":
            operand["strides"] = [itemsize * prod(shape[:axis]) for axis in range(len(shape))]
        elif argument.layout == "A":  # a view with gaps along every axis
            gapped = [extent + 1 for extent in shape]
            operand["strides"] = [2 * itemsize * prod(gapped[axis + 1 :]) for axis in range(len(shape))]
    return operand


def read_pin(pin: Span, counts: Sequence[int]) -> Call | Problem:
    """`counts` are the numbers of arguments that the kernel takes."""
    try:
        call = parse_expression(f"pin{pin.text}")
        if not isinstance(call, ast.Call) or any(each.arg not in KEYWORDS for each in call.keywords):
            raise SyntaxError
        if len(call.args) not in counts:
            raise ValueError(f"it has {len(call.args)} types, and the kernel takes {counts[-1]} arguments")
        keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        if not all(map(is_plain_keyword, keywords.values())):
            raise SyntaxError
        return Call(Launch(None, tuple(map(pinned_argument, call.args))), keywords)
    except (SyntaxError, ValueError) as error:
        why = "write it as `(float32[::1], int32)`" if isinstance(error, SyntaxError) else error
        return Problem(pin, f"This signature cannot be used: {why}.")


def is_plain_keyword(value: Any) -> bool:
    return all(isinstance(each, int) for each in (value if isinstance(value, tuple | list) else [value]))


def recorded_calls(entries: Iterable[Recorded]) -> list[Call]:
    calls = []
    for entry in entries:
        for launch, written in zip(entry.likely_launches, entry.noted["launches"] if entry.noted else (), strict=False):
            named = {name: value for name, value in written.get("keywords", {}).items() if name in KEYWORDS}
            strides = tuple(each.get("strides") for each in written["arguments"])
            calls.append(Call(launch, {name: v for name, v in named.items() if is_plain_keyword(v)}, True, strides))
    return calls


def distinct(signatures: Iterable[Signature], sizes: bool = False) -> list[Signature]:
    """One of each that would generate other code, with the launches of all alike. `sizes`: small extents matter."""

    def extents(argument: Argument) -> object:
        kinds = [min((each or 4096) - 1, 2047 if sizes else 1).bit_length() for each in argument.shape or ()]
        return (*kinds, (argument.size or 0) * dtypes.split(str(argument.dtype))[1] > 8 << 31)

    alike: dict[object, list[Signature]] = {}
    for each in signatures:
        alike.setdefault((each.text, *map(extents, each.arguments)), []).append(each)
    return [
        replace(
            same[0],
            launches=tuple(dict.fromkeys(launch for each in same for launch in each.launches)),
            certain=any(each.certain for each in same),
        )
        for same in alike.values()
    ][:MAX_SIGNATURES]


async def first_that_compiles(
    candidates: Sequence[Signature], attempt: Callable[[Signature], Awaitable[Outcome]], above: Span
) -> Outcome:
    """Or else the outcome of the first. `above` starts on the line above which a pin belongs."""
    tried = []
    for signature in candidates:
        tried.append((signature, await attempt(signature)))
        if not tried[-1][1].problems:
            break
    signature, outcome = tried[0] if tried[-1][1].problems else tried[-1]
    if not all(any(problem.lasting for problem in each.problems) for _, each in tried):
        outcome = replace(outcome, problems=[replace(each, lasting=False) for each in outcome.problems])
    subjects = [noted(each, signature.notes) for each in outcome.subjects]
    if signature.source == "assumed":
        pin = Proposal(f"Pin the types {signature.text}", (pin_edit(above, signature.text),))
        subjects = [replace(each, pins=(pin,)) for each in subjects]
    outcome = replace(outcome, subjects=subjects)
    return outcome if signature.certain else excused(outcome, f"with the types {signature.text}", PIN_SIGNATURE, True)
