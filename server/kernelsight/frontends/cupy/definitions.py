"""The arguments with which host code constructs a kernel of CuPy's, and those that were recorded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelsight.frontends.embedded.calling import Calling
from kernelsight.frontends.embedded.definitions import (
    LISTS,
    TEXTS,
    Definition,
    Library,
    constructor_of,
    named_arguments,
    variants,
)
from kernelsight.launches.python.assuming import assume
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Site, Symbol, Value, is_known
from kernelsight.launches.recording import Kind, Recorded
from kernelsight.model.mapped import MappedText

KINDS: dict[str, Kind] = {
    "RawKernel": "raw",
    "RawModule": "raw",
    "ElementwiseKernel": "elementwise",
    "ReductionKernel": "reduction",
}
_POSITIONAL = {
    "RawKernel": "code name options backend",
    "RawModule": "",
    "ElementwiseKernel": "in_params out_params operation name reduce_dims preamble",
    "ReductionKernel": "in_params out_params map_expr reduce_expr post_map_expr identity name reduce_type reduce_dims"
    " preamble options",
}
_REQUIRED = {
    "raw": "code",
    "elementwise": "in_params out_params operation",
    "reduction": "in_params out_params map_expr reduce_expr post_map_expr",
}
_USED = TEXTS | LISTS | {"identity", "reduce_dims", "translate_cucomplex", "jitify", "**"}
_RECORDED = "Its source is as it was recorded, since it cannot be read without running the program."


def arguments_of(made: Symbol) -> dict[str, Value]:
    given = named_arguments(made, _POSITIONAL[constructor_of(made)])
    return {name: value for name, value in given.items() if name in _USED}


CUPY = Library(Calling(), arguments_of, {name: _REQUIRED[kind] for name, kind in KINDS.items()}, recordable=True)


def _refilled(template: MappedText, text: str) -> MappedText | None:
    """The text with the template's map, if the two differ only in what was formatted into them."""
    holes = [piece for piece in template.pieces if piece.kind == "hole"]
    starts, ends = [0, *(hole.end for hole in holes)], [*(hole.start for hole in holes), len(template)]
    fixed = [template.cut(start, end) for start, end in zip(starts, ends, strict=True)]
    parts, done = [fixed[0]], len(fixed[0])
    for hole, part in zip(holes, fixed[1:], strict=True):
        at = len(text) - len(part) if part is fixed[-1] else text.find(part, done)
        parts += [MappedText(text[done:at], [hole._replace(start=0, end=at - done)] if at > done else []), part]
        done = at + len(part)
    return result if (result := MappedText.concat(parts)) == text else None


def _scope_name(site: Site) -> str:
    scopes = site.scope.chain() if site.scope else ()
    if site.scope and site.scope.is_class:
        return "<class>"
    return next((scope.function.name for scope in scopes if scope.function), "<module>")


def _last_scope(entry: Recorded) -> str:
    """Before Python 3.12, a comprehension is a function of its own."""
    parts = [each for each in entry.scope.split(".") if not each.endswith(("comp>", "<genexpr>", "<locals>"))]
    return parts[-1] if parts else "<module>"


def owner(entry: Recorded, places: Iterable[Symbol]) -> Symbol | None:
    """The construction that a recorded entry is of. Lines move, so they choose only among those that fit alike."""

    def fits(made: Symbol) -> bool:
        name = arguments_of(made).get("name")
        return (
            KINDS[constructor_of(made)] == entry.kind
            and made.site is not None
            and _scope_name(made.site) in (_last_scope(entry), "<class>")
            and (not isinstance(name, str) or name == entry.name)
        )

    distances = {made: abs(made.span.line + 1 - entry.line) for made in places if made.span and fits(made)}
    return min(distances, key=distances.__getitem__, default=None)


def _from_recording(base: Definition, entry: Recorded) -> Definition:
    noted = {**entry.definition, "options": entry.options, "name": entry.name}
    if entry.kind == "raw":
        noted |= {"code": entry.source, "name_expressions": entry.name_expressions}
    given = {name: value for name, value in noted.items() if name in _USED and value is not None}
    for name, value in base.given.items():
        if is_known(value):
            given[name] = value
        elif isinstance(given.get(name), str) and (guess := assume(value)) and isinstance(guess.value, MappedText):
            given[name] = _refilled(guess.value, given[name]) or given[name]
    if base.constructor == "RawModule":
        del given["name"]
    return replace(base, given=given, recorded=[entry], origin="recorded", notes=(*base.notes, _RECORDED))


def definitions(
    made: Sequence[Symbol], recorded: Sequence[Recorded], note: str, run: Interpreter | None = None
) -> list[Definition]:
    """The variants that one place makes. Raises UnreadableError if none can be had."""
    return variants(CUPY, run, made, recorded, note, _from_recording)
