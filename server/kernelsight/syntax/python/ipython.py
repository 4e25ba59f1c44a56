"""A notebook's cells as plain Python, in which all code that is read keeps its line and its column.

Magics and shell lines are set aside as IPython would find them. So is each top-level statement that does not parse,
which leaves the rest of its cell and all other cells readable. Form feeds take the place of what stands before code on
its line, as Python counts the indentation from the last of them.
"""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kernelsight.model.cells import WRITE_A_FILE, Cell
from kernelsight.model.recent import recent
from kernelsight.model.text import Source, Span

Parser = Callable[[str], ast.Module]

_UNKNOWN = "_ip()"
"""A value that nobody can tell. It is no longer than `%timeit`."""
_BINDS_ANYTHING = "from _ipython import *"
_BINDING_MAGICS = frozenset({"run", "load", "loadpy", "store", "pylab", "macro", "edit", "aimport"})
_LEAVE_NAMES_ALONE = WRITE_A_FILE | set(
    "bash sh script shell sx system ! html javascript js latex markdown svg".split()
)
_AUTOMAGIC = re.compile(
    r"\s*(?:pip|conda|cd|ls|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib|time|timeit) +[^=(\s].*\s*"
)
_ASSIGNED = r"(?:(?:[\w.,()* \t]|\[[^\[\]]*\])+=[ \t]*)?"
_ESCAPED = re.compile(rf"(?P<indent>[ \t\f]*)(?:(?P<target>{_ASSIGNED})(?:!|%%?(?P<magic>\w*))|[?,;/])")
_HELP = re.compile(r"(?P<indent>[ \t\f]*)[^#'\"]*[\w*\]]\?\??\s*$")
_OPTIONS = {
    "time": r"--no-raise-error",
    "timeit": r"-[tcqo]*[nrpv][ \t]*\w+|-[tcqo]+",
    "prun": r"-[rq]*[lsTD][ \t]*\S+|-[rq]+",
    "memit": r"-[coq]*[rti][ \t]*\S+|-[coq]+",
}
"""The magics whose argument is a statement, and the options that may come before it."""
_TOKEN = re.compile(r"""\\.|\\$|#|\"\"\"|'''|["'()\[\]{}]""")
_CONTINUES = re.compile(r"[\s#)\]}]|$|(?:else|elif|except|finally)\b")
_BOUND = re.compile(r"(?m)^(?:(?:def|class)[ \t]+(\w+)|([\w, \t]+?)[ \t]*=(?!=))")


class Mistake(NamedTuple):
    """A statement that does not parse."""

    statement: Span
    error: SyntaxError
    """Its lines are those of the whole notebook."""


class PlainPython(NamedTuple):
    text: str
    mistakes: tuple[Mistake, ...]
    unread: tuple[Span, ...]
    """What may be Python that runs, and is set aside: those statements, and the cells of unknown magics."""


class _Line(NamedTuple):
    text: str
    in_string: bool
    """It starts inside a string of several lines."""


def _scan(line: str, quote: str, depth: int) -> tuple[str, int, bool]:
    """The open quote and the number of open brackets after a line, and whether a backslash continues it."""
    for token in _TOKEN.findall(line):
        if token == "\\":
            return quote, depth, True
        if quote:
            quote = "" if token.startswith(quote) else quote
        elif token == "#":
            break
        elif token[0] in "\"'":
            quote = token
        else:
            depth = max(0, depth + (token in "([{") - (token in ")]}"))
    return quote if len(quote) == 3 else "", depth, False


def _form_feeds(prefix: str, indent: str) -> str:
    """An indentation that is as long as a prefix, in bytes: the parser's columns count those."""
    return "\f" * (len(prefix.encode()) - len(indent)) + indent


def _without_magic(line: str) -> tuple[str, bool]:
    """The first line of a statement as Python, and whether it was set aside."""
    if not (found := _ESCAPED.match(line) or _HELP.match(line)):
        return line, False
    indent, target, magic = found["indent"], found.groupdict().get("target"), found.groupdict().get("magic")
    options = magic in _OPTIONS and re.compile(rf"(?:[ \t]+(?:{_OPTIONS[magic]})(?=\s|$))*[ \t]*").match(
        line, found.end()
    )
    if options and (rest := line[options.end() :]).strip():
        if not target:
            return _without_magic(_form_feeds(line[: options.end()], indent) + rest)
        head = indent + target + ("" if magic == "time" else f"{_UNKNOWN};")
        return _without_magic(head + " " * (options.end() - len(head)) + rest)
    if target:
        return indent + target + _UNKNOWN, True
    return indent + (_BINDS_ANYTHING if magic in _BINDING_MAGICS else "pass"), True


def _python_lines(text: str) -> Iterator[_Line]:
    quote, depth, continued, set_aside = "", 0, False, False
    margin = found[1] if (found := re.match(r"(?:[ \t]*\n)*([ \t]*)", text)) else ""
    for line in text.split("\n"):
        if set_aside and continued:
            continued = line.endswith("\\")
            yield _Line("", False)
            continue
        python, set_aside = line, False
        if margin and not quote and line.startswith(margin):  # IPython takes the first line's indentation off all
            python = "\f" * len(margin) + line[len(margin) :]
        if not (quote or depth or continued):
            python, set_aside = _without_magic(python)
        yield _Line(python, bool(quote))
        quote, depth, continued = ("", 0, line.endswith("\\")) if set_aside else _scan(python, quote, depth)


def _statement_starts(lines: list[_Line]) -> list[int]:
    """The lines on which a top-level statement seems to start, whatever brackets are open."""
    starts, decorating = [0], False
    for at, (text, in_string) in enumerate(lines):
        if not in_string and not _CONTINUES.match(code := text.lstrip("\f")):
            starts += [at] if at and not decorating else []
            decorating = code.startswith("@")
    return starts


def _stand_in(statement: str) -> str:
    """Gives the names that a broken statement seems to bind an unknown value."""
    if re.match(r"\s*(?:import|from)\b", statement):
        return _BINDS_ANYTHING
    words = re.findall(r"\w+", " ".join(map(" ".join, _BOUND.findall(statement))))
    names = [each for each in words if each.isidentifier() and not keyword.iskeyword(each)]
    return " = ".join([*names, _UNKNOWN])


def _error_in(lines: list[str], parser: Parser) -> SyntaxError | None:
    try:
        parser("\n".join(lines) + "\n")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "it is nested too deeply")
    return None


@recent(1024)
def _python_cell(text: str, parser: Parser) -> tuple[tuple[str, ...], tuple[tuple[range, SyntaxError], ...]]:
    """Its lines, and those of each statement that does not parse, which its error counts from."""
    found = list(_python_lines(text))
    lines, broken = [each.text for each in found], []
    if _error_in(lines, parser) and _AUTOMAGIC.fullmatch(text):
        return tuple(_BINDS_ANYTHING if each.lstrip().startswith("run") else "" for each in lines), ()
    starts = [*_statement_starts(found), len(lines)] if _error_in(lines, parser) else []
    while len(starts) > 1:
        # A list of several lines may have items in the first column.
        ends = (end for end in starts[1:] if not _error_in(lines[starts[0] : end], parser))
        error = _error_in(lines[starts[0] : starts[1]], parser)
        may_close = error and re.search(r"[(\[{\\]", "".join(lines[starts[0] : starts[1]]))
        end = next(ends, None) if may_close else None
        if error and end is None:
            own = range(starts[0], starts[1])
            broken.append((own, error))
            lines[own.start : own.stop] = [_stand_in("\n".join(lines[own.start : own.stop])), *[""] * (len(own) - 1)]
        starts = starts[starts.index(end or starts[1]) :]
    return tuple(lines), tuple(broken)


def _as_lines(source: Source, cell: Cell) -> str:
    """A cell's code, with the line magic for each of its cell magics."""
    text = source.plain[cell.start : cell.end]
    for magic in reversed(cell.magics):
        output = magic.arguments.split()[-1:] if magic.name == "capture" else []
        line = f"{output[0]} = {_UNKNOWN}" if output and output[0].isidentifier() else ""
        if magic.name in ("timeit", "prun"):  # their own line may hold a statement too
            line = source.plain[magic.start : magic.end]
        text = text[: magic.start - cell.start] + line + text[magic.end - cell.start :]
    return text


def _moved(error: SyntaxError, lines: int) -> SyntaxError:
    first, last = (error.lineno or 1) + lines, (error.end_lineno or error.lineno or 1) + lines
    message = re.sub(r" (?:on|\(detected at) line \d+\)?", "", error.msg)  # it would count from the statement
    return SyntaxError(message, (None, first, error.offset, None, last, error.end_offset))


@recent(64)
def plain_python(source: Source, parser: Parser) -> PlainPython:
    """`parser` raises SyntaxError."""
    lines, mistakes, unread = [""] * len(source.lines.starts), list[Mistake](), list[Span]()
    for cell in source.cells:
        if cell.language == "other" and cell.magics[-1].name not in _LEAVE_NAMES_ALONE:
            lines[cell.line] = _BINDS_ANYTHING
            unread.append(Span(source, cell.body, cell.end))
        if cell.language != "python" or cell.start == cell.end:
            continue
        own, broken = _python_cell(_as_lines(source, cell), parser)
        lines[cell.line : cell.line + len(own)] = own
        for where, error in broken:
            first, last = (source.line_span(cell.line + each) for each in (where[0], where[-1]))
            mistakes.append(Mistake(Span(source, first.start, last.end), _moved(error, cell.line + where[0])))
    return PlainPython("\n".join(lines), tuple(mistakes), (*unread, *(each.statement for each in mistakes)))
