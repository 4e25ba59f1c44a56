"""The errors in a log of nvcc or NVRTC, each at the user's own token."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Result
from kernelsight.model.kernel import Kernel, Problem, Related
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
_LATE_ERROR = re.compile(r"^(?:ptxas|nvlink|nvrtc)\b.*?\b(?:error|fatal)\s*: (.*)|^[Ee]rror\s*: (.*)", re.MULTILINE)
_TOKEN = re.compile(r'[\w\\]+|"[^"]*"|\S')


def _at_caret(text: MappedText, line: int, rest: str) -> Span | None:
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


def _sentence(message: str, rest: str = "") -> str:
    more = [line.strip() for line in rest.splitlines() if line.strip().startswith(("argument types", "operand types"))]
    text = re.sub(r"\b_Z\w+", lambda symbol: demangle(symbol[0]), "; ".join([message.strip(), *more]))
    text = re.sub(r""""([^"]+)"|'([^']+)'""", lambda quoted: f"`{quoted[1] or quoted[2]}`", text)
    return (text[0].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text).rstrip(".") + "."


def _located(found: re.Match[str], result: Result, unit: Unit, fallback: Span) -> Problem:
    path, line = real_path(result, found["file"]), int(found["line"] or found["row"])
    text, message = unit.texts.get(path), _sentence(found["message"], found["rest"])
    span = text and (_at_caret(text, line - 1, found["rest"]) or text.locate_line(line - 1))
    related = [
        Related(place, f"while `{what}` was instantiated here")
        for what, at, file in _INSTANTIATION.findall(found["rest"])
        if (place := unit.line(result, file or found["file"], int(at)))
    ]
    if span and span.path == fallback.path:
        return Problem(span, message, tuple(related))
    own = next((each.span for each in related if each.span.path == fallback.path), None)
    where = f"{span.path.name}, line {span.line + 1}" if span else f"{path.name}, line {line}"
    related = [Related(span, "the error is here"), *related] if span else related
    return Problem(own or unit.included_at.get(path) or fallback, f"In {where}: {message}", tuple(related))


def _unlocated(result: Result, kernels: Sequence[Kernel], fallback: Span) -> Iterator[Problem]:
    """ptxas names a kernel at most."""
    for found in _LATE_ERROR.finditer(result.log):
        message = _sentence(found[1] or found[2])
        if "aborted due to errors" not in message:
            named = (kernel.span for kernel in kernels if re.search(rf"[`: ]{re.escape(kernel.name)}[(<`]", message))
            yield Problem(next(named, fallback), message)


def read_errors(result: Result, unit: Unit, kernels: Sequence[Kernel], fallback: Span) -> list[Problem]:
    """`fallback` is the place in the open file for an error that has no other."""
    problems = [_located(found, result, unit, fallback) for found in list(_ERROR.finditer(result.log))[:MAX_ERRORS]]
    return list(dict.fromkeys(problems or _unlocated(result, kernels, fallback)))
