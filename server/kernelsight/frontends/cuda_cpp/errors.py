"""The errors in a log of nvcc or NVRTC, each at the user's own token."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsight.binary.ptxas import memory_limit
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Result
from kernelsight.model.kernel import HostOnly, Kernel, Problem, Related
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Span
from kernelsight.syntax.cpp.text import includes
from kernelsight.toolchain.demangle import demangle
from kernelsight.toolchain.nvcc import real_path

MAX_ERRORS = 50
_ERROR = re.compile(
    r"""^(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<row>\d+)(?::\d+)?):[ ]
        (?:fatal[ ]|catastrophic[ ])?[eE]rror(?:[ ]\#[\w-]+)?:[ ](?P<message>.*)(?P<rest>(?:\n[ \t].*)*)""",
    re.MULTILINE | re.VERBOSE,
)
_CARET = re.compile(r"\n(?:[ ]*\d+ \|)?(?P<echo>.*)\n(?:[ ]*\|)?(?P<indent>[ ]*)\^")
_INSTANTIATION = re.compile(
    r'instantiation of (?:class )?"(.*)"(?: based on.*?)? at line (\d+)(?: of (.*?))?\s*$', re.MULTILINE
)
_LATE_ERROR = re.compile(
    r"^(?:ptxas|nvlink|nvrtc)\b.*?\b(?:error|fatal)\s*: (.*)|^(?:At end of source: )?[Ee]rror\s*: (.*)", re.MULTILINE
)
_TOKEN = re.compile(r'[\w\\]+|"[^"]*"|\S')
_INCLUDED_FROM = re.compile(r"^(?:In file included| {8,}) from (.*?):(\d+)[:,]", re.MULTILINE)
_CHAIN = re.compile(r"(?:^(?:In file included| {8,}) from .*\n)+\Z", re.MULTILINE)


class Error(NamedTuple):
    """One error that names a line."""

    message: str
    rest: str
    """The lines below it: the echo of the source, and the instantiations."""
    places: tuple[tuple[Path, int], ...]
    """Files and lines (from 1): its own, then those of the instantiations or `#include`s that lead to it."""
    instantiations: tuple[str, ...] = ()

    @property
    def token(self) -> str | None:
        """The one at the caret."""
        caret = _CARET.search(self.rest)
        tokens = _TOKEN.finditer(caret["echo"]) if caret else ()
        return next((token[0] for token in tokens if caret and token.end() > len(caret["indent"])), None)


def parse_errors(result: Result) -> list[Error]:
    errors = []
    for found in _ERROR.finditer(result.log):
        steps = _INSTANTIATION.findall(found["rest"])
        chain = _CHAIN.search(result.log[max(0, found.start() - 4000) : found.start()])
        lines = [
            (found["file"], found["line"] or found["row"]),
            *((file or found["file"], at) for _, at, file in steps),
        ]
        lines += _INCLUDED_FROM.findall(chain[0]) if chain else []
        places = tuple((real_path(result, file), int(line)) for file, line in lines)
        errors.append(Error(found["message"], found["rest"], places, tuple(what for what, _, _ in steps)))
    return errors


def at_caret(text: MappedText, line: int, rest: str) -> Span | None:
    """nvcc echoes the line after preprocessing, so the token at the caret is looked up in the line as written."""
    start, end = text.lines.bounds(line)
    if include := next(includes(text[start:end]), None):
        return text.locate(start + include.start(1), start + include.end())
    caret = _CARET.search(rest)
    echoed = list(_TOKEN.finditer(caret["echo"])) if caret else []
    at = next((token for token in echoed if caret and token.end() > len(caret["indent"])), None)
    if at is None:
        return None
    written = [token for token in _TOKEN.finditer(text, start, end) if token[0] == at[0]]
    same = [token for token in echoed if token[0] == at[0]]
    return text.locate(*written[same.index(at)].span()) if len(written) == len(same) else None


def _demangled(text: str) -> str:
    return re.sub(r"\b_Z\w+", lambda symbol: demangle(symbol[0]), text)


def sentence(message: str, rest: str = "") -> str:
    more = [line.strip() for line in rest.splitlines() if line.strip().startswith(("argument types", "operand types"))]
    text = _demangled("; ".join([message.strip(), *more]))
    text = re.sub(r""""([^"]+)"|'([^']+)'""", lambda quoted: f"`{quoted[1] or quoted[2]}`", text)
    return (text[:1].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text).rstrip(".") + "."


def _line(unit: Unit, path: Path, line: int) -> Span | None:
    return unit.texts[path].locate_line(line - 1) if path in unit.texts and line else None


def _cause(message: str) -> HostOnly | None:
    """From the compiler's own words."""
    if found := re.search(r'constexpr __host__ function ?\("(?:[^"(]*::)?(\w+)', message):
        return HostOnly("function", found[1])
    named = re.search(r'"(?:[^"]*::)?(\w+)(?:<[^"]*)? ?"', message)
    return HostOnly("variable", named[1]) if named and re.search("device code|host variable", message) else None


def locate_error(error: Error, unit: Unit, fallback: Span) -> Problem:
    """An error in another file shows at what leads there from the open one."""
    (path, line), message = error.places[0], sentence(error.message, error.rest)
    text = unit.texts.get(path)
    span = (at_caret(text, line - 1, error.rest) or _line(unit, path, line)) if text and line else None
    steps = [_line(unit, *place) for place in error.places[1:]]
    related = [
        Related(place, f"while `{what}` was instantiated here")
        for what, place in zip(error.instantiations, steps, strict=False)
        if place
    ]
    if span and span.path == fallback.path:
        return Problem(span, message, tuple(related), _cause(error.message))
    own = next((each for each in steps if each and each.path == fallback.path), None)
    included = unit.include_of(path, fallback.path)
    name, line = (span.path.name, span.line + 1) if span else (path.name, line)
    related = [Related(span, "the error is here"), *related] if span else related
    placed = f"In {name}, line {line}: {message}"
    return Problem(included or own or fallback, placed, tuple(related), _cause(error.message), (name, line), message)


def _unlocated(result: Result, kernels: Sequence[Kernel], fallback: Span) -> Iterator[Problem]:
    """ptxas names a kernel at most."""
    for found in _LATE_ERROR.finditer(result.log):
        if "aborted due to errors" not in found[0]:
            message, said = sentence(found[1] or found[2]), _demangled(found[0])
            named = (kernel.span for kernel in kernels if re.search(rf"[': ]{re.escape(kernel.name)}[(<']", said))
            yield Problem(next(named, fallback), message, cause=memory_limit(found[0]))


def read_errors(
    result: Result, unit: Unit, kernels: Sequence[Kernel], fallback: Span, errors: Sequence[Error] | None = None
) -> list[Problem]:
    """`fallback` is the place in the open file for an error that has no other. `errors` are those to show."""
    shown = parse_errors(result) if errors is None else errors
    problems = [locate_error(error, unit, fallback) for error in shown[:MAX_ERRORS]]
    return list(dict.fromkeys(problems or _unlocated(result, kernels, fallback)))
