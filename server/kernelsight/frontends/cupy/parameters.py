"""The parameters of an elementwise or reduction kernel, and the types that a call or their use gives them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from kernelsight.frontends.cupy.signatures import Call, Signature, filled
from kernelsight.launches.python.dtypes import DTYPES, dtype_of
from kernelsight.model.kernel import Argument, SignatureSource
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span

_CONTIGUOUS = "Where no launch shows otherwise, its arguments are taken to be contiguous arrays of one shape."
_INDEX_NAME = re.compile(r"ind(?:ex|ices|ptr|s?$)|idx|ptr|^(?:n|size|count|rows?|cols?|offsets?)$", re.IGNORECASE)


class Parameter(NamedTuple):
    name: str
    kind: str
    """A dtype, or the letter of a generic type."""
    raw: bool
    output: bool
    span: Span | None

    @property
    def generic(self) -> bool:
        return len(self.kind) == 1


class BadParameterError(Exception):
    def __init__(self, message: str, span: Span | None) -> None:
        super().__init__(message)
        self.span = span


def read_parameters(text: MappedText, output: bool) -> Iterator[Parameter]:
    """Raises BadParameterError."""
    for part in re.finditer(r"(?:^|,)\s*([^,]*?)\s*(?=,|\Z)", text) if text else ():
        words, span = part[1].split(), text.locate(*part.span(1))
        if len(words) < 2 or set(words[:-2]) - {"raw", "_non_const"}:
            raise BadParameterError(f"`{part[1]}` is no parameter: write `float32 x`, `T x` or `raw T x`.", span)
        *marks, written, name = words
        if name == "i":
            raise BadParameterError("A parameter cannot be called `i`, which is the index of the element.", span)
        yield Parameter(
            name, written if len(written) == 1 else dtype_of(written) or written, "raw" in marks, output, span
        )


@dataclass(frozen=True)
class Parameters:
    each: Sequence[Parameter]
    code: str
    """All the C++ that uses them."""
    outside: str
    """That of it which stands outside the loop, where an array has no element."""
    reduces: bool

    @property
    def counts(self) -> tuple[int, int]:
        return sum(not each.output for each in self.each), len(self.each)

    def _uses(self, pattern: str, parameter: Parameter) -> list[str]:
        """`@` in the pattern is the parameter."""
        return re.findall(pattern.replace("@", rf"(?<![\w.]){re.escape(parameter.name)}\b"), self.code)

    def _raw_ndim(self, parameter: Parameter) -> int:
        """0 for one that is only ever used as a number."""
        if self._uses("@", parameter) and not self._uses(r"@\s*[\[.]|\w\s*\(\s*@\s*[,)]|,\s*@\s*[,)]", parameter):
            return 0
        counts = [int(axis) + 1 for axis in self._uses(r"@\.(?:shape|strides)\(\)\[(\d)\]", parameter)]
        for index in self._uses(r"@\[\s*(\w+)\s*\]", parameter):
            for extent, items in re.findall(rf"\w\s+{index}\s*\[(\d?)\]\s*(?:=\s*\{{([^}}]*)\}}|;)", self.code):
                counts.append(int(extent) if extent else re.sub(r"\([^()]*\)", "", items).strip(", \n").count(",") + 1)
        return max(counts, default=1)

    def _guess(self, letter: str) -> str:
        named = [each for each in self.each if each.kind == letter]

        def used(pattern: str) -> bool:
            return any(self._uses(pattern.replace("@", r"@(?:\[[^\]]*\])?"), each) for each in named)

        if used(r"\btex\w+\s*(?:<[^>]*>)?\(\s*@"):
            return "uint64"
        if used(r"@\.(?:real|imag)\("):
            return "complex64"
        indexes = used(r"\[\s*@\s*\]|@\s*(?:%|<<|>>|\^|&(?!&)|\|(?!\|))|(?:%|<<|>>)=?\s*@")
        return "int32" if indexes or all(_INDEX_NAME.search(each.name) for each in named) else "float32"

    def _bound(self, given: Sequence[Argument]) -> dict[str, str]:
        """The generic types that arguments decide. As in CuPy, outputs come first and a Python number decides none."""
        pairs = sorted(zip(self.each, given, strict=False), key=lambda pair: (pair[1].shape == (), not pair[0].output))
        known = [(p.kind, str(a.dtype)) for p, a in pairs if p.generic and a.dtype in DTYPES and not a.python]
        return dict(reversed(known))

    def _common(self, given: Sequence[Argument], call: Call) -> tuple[int, ...]:
        """The shape that the arrays are broadcast to."""
        pairs = zip(self.each, given, strict=True)
        shapes = [a.shape[::-1] for p, a in pairs if a.shape and not p.raw and not (p.output and self.reduces)]
        if not shapes:
            axis = call.keywords.get("axis", ())
            least = (each + 2 if each >= 0 else -each for each in ([axis] if isinstance(axis, int) else axis))
            return filled((None,) * min(max(least, default=1), 8))
        axes = [set(each) for each in zip_longest(*shapes, fillvalue=1)][::-1]
        return filled([1 if each == {1} else max(filter(None, each - {1}), default=None) for each in axes])

    def _shape(self, parameter: Parameter, given: Argument, call: Call, common: tuple[int, ...]) -> Argument:
        if parameter.raw:
            shape = (None,) * self._raw_ndim(parameter) if given.shape is None else given.shape
            return replace(given, shape=shape or ((None,) if parameter.output else ()))
        if parameter.output:
            return replace(given, shape=None if self.reduces else common)
        if given.shape is None:
            scalar = "size" in call.keywords or re.search(rf"(?<![\w.]){re.escape(parameter.name)}\b", self.outside)
            return replace(given, shape=() if scalar else common)
        padded = common[len(common) - len(given.shape) :]
        return replace(given, shape=tuple(own or other for own, other in zip(given.shape, padded, strict=True)))

    def _signature(self, call: Call, kinds: Mapping[str, str], source: SignatureSource) -> Signature:
        given = [*(call.launch.arguments or ()), *[Argument()] * len(self.each)][: len(self.each)]
        pairs, common = list(zip(self.each, given, strict=True)), self._common(given, call)
        arguments = [replace(self._shape(p, a, call, common), dtype=kinds.get(p.kind, p.kind)) for p, a in pairs]
        vague = any(a.shape != () and None in (a.shape, a.layout) for p, a in pairs if not p.output)
        # The number of a raw array's axes decides how it may be subscripted.
        plain = all(
            not self._uses(r"@(?!\s*\[)", p) and not re.search(r"\w\s+\w+\s*\[\w*\]\s*[=;]|_ind\.get", self.code)
            for p, a in pairs
            if p.raw and a.shape is None
        )
        return Signature(
            tuple(arguments),
            source,
            (call.launch,) if call.launch.span or source == "recorded" else (),
            call.keywords,
            certain=plain and source != "assumed" and (call.certain or not kinds),
            sized=call.certain and all(a.size is not None for p, a in pairs if not p.output),
            notes=(_CONTIGUOUS,) if vague else (),
            strides=call.strides,
        )

    def decided(self, call: Call, source: SignatureSource) -> Signature | None:
        """The signature of a call, if it leaves no generic type open."""
        kinds = self._bound(call.launch.arguments or ())
        if any(each.generic and each.kind not in kinds for each in self.each):
            return None
        return self._signature(call, kinds, source)

    def guesses(self, calls: Sequence[Call]) -> list[Signature]:
        """Signatures to try, the likeliest first. They keep what the most telling call does say."""
        call = max(calls, key=lambda each: len(self._bound(each.launch.arguments or ())))
        bound = self._bound(call.launch.arguments or ())
        first = {p.kind: self._guess(p.kind) for p in self.each if p.generic and p.kind not in bound}
        floats = [letter for letter, kind in first.items() if kind == "float32"]
        changes = [
            {},
            {letter: {"float32": "float64", "complex64": "complex128"}.get(k, k) for letter, k in first.items()},
        ]
        changes += [dict.fromkeys(floats, kind) for kind in ("int32", "complex64")]
        changes += [{letter: kind} for kind in ("int32", "complex64") for letter in floats[:3]]
        changes += [dict.fromkeys(first, kind) for kind in ("int64", "uint32", "float32")]
        launches = tuple(dict.fromkeys(each.launch for each in calls if each.launch.span))
        found = (replace(self._signature(call, bound | first | each, "assumed"), launches=launches) for each in changes)
        return list({each.text: each for each in found}.values())
