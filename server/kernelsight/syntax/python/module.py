"""A parsed Python file, and the text of its parts."""

from __future__ import annotations

import ast
import contextlib
import io
import re
import threading
import tokenize
import warnings
from collections.abc import Iterator
from typing import Any

from kernelsight.model.kernel import Problem
from kernelsight.model.mapped import MappedText
from kernelsight.model.recent import recent
from kernelsight.model.text import Lines, Source, Span
from kernelsight.syntax.python.ipython import PlainPython, plain_python
from kernelsight.syntax.python.newer import parse_newer

_PARSER = threading.RLock()


class PythonSyntaxError(Exception):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    """One thread at a time: Python 3.11 counts the depth of all threads' parses together, and then fails."""
    with _PARSER, warnings.catch_warnings(action="ignore"):
        yield


def parse_expression(text: str) -> ast.expr:
    """Raises SyntaxError or ValueError."""
    with _parsing():
        return ast.parse(text, mode="eval").body


def _parse_file(text: str) -> ast.Module:
    try:
        with _parsing():
            return ast.parse(text)
    except SyntaxError as error:
        return parse_newer(text, error)


def syntax_problem(source: Source, error: SyntaxError) -> Problem:
    start, end = source.lines.bounds((error.lineno or 1) - 1)
    first = min(start + max((error.offset or 1) - 1, 0), end)
    last = start + (error.end_offset or 0) - 1 if error.end_lineno == error.lineno else end
    stop = "" if error.msg.endswith("?") else "."
    return Problem(Span(source, first, min(max(last, first + 1), end)), f"Python syntax error: {error.msg}{stop}")


def as_python(source: Source) -> PlainPython:
    """What is parsed of a file: all of it, unless it is a notebook."""
    return plain_python(source, _parse_file) if source.is_notebook else PlainPython(source.plain, (), ())


@recent(64)
def parse(source: Source) -> ast.Module:
    """Raises PythonSyntaxError. Of a notebook, it leaves out the statements that do not parse."""
    try:
        return _parse_file(as_python(source).text)
    except SyntaxError as error:
        raise PythonSyntaxError(syntax_problem(source, error)) from None
    except (ValueError, RecursionError, MemoryError) as error:
        why = str(error) or "it is nested too deeply"
        raise PythonSyntaxError(Problem(source.line_span(0), f"Python cannot read this file: {why}.")) from None


def bounds(lines: Lines, node: Any) -> tuple[int, int]:
    start = lines.offset_of_byte(node.lineno - 1, node.col_offset)
    return start, lines.offset_of_byte(node.end_lineno - 1, node.end_col_offset)


def span_of(source: Source, node: ast.AST) -> Span:
    return Span(source, *bounds(source.lines, node))


def name_span(source: Source, function: ast.FunctionDef) -> Span:
    start = span_of(source, function).start
    found = re.compile(r"(?:def[\s\\]+|(?=lambda\b))(\w+)").match(source.plain, start)
    return Span(source, *found.span(1)) if found else Span(source, start, start + len("def"))


def definition_span(source: Source, function: ast.FunctionDef) -> Span:
    """A function with its decorators."""
    whole = span_of(source, function)
    start = span_of(source, function.decorator_list[0]).start if function.decorator_list else whole.start
    return Span(source, source.plain.rfind("@", 0, start) if function.decorator_list else start, whole.end)


@recent(512)
def _kept(text: str) -> tuple[tuple[int, int], ...]:
    """The stretches of a function's text that are not comments or blank lines, one for each line."""
    lines = Lines(text)
    ends: dict[int, int] = {}
    for token in tokenize.generate_tokens(io.StringIO(text + "\n", newline=None).readline):
        if token.type != tokenize.COMMENT and token.string.strip():
            ends.update(dict.fromkeys(range(token.start[0] - 1, token.end[0] - 1), len(text)))
            ends[token.end[0] - 1] = token.end[1]
    kept = []
    for line in range(len(lines.starts)):
        start, end = lines.bounds(line)
        rest = text[start + ends.get(line, 0) : end].strip()
        if line in ends or rest == "\\":
            kept.append((start, end if rest == "\\" else min(end, start + ends[line])))
    return tuple(kept)


ANONYMOUS = "anonymous"


@recent(64)
def as_definition(function: ast.Lambda) -> ast.FunctionDef:
    """A lambda as the `def` that does the same, at the lambda's own place."""
    definition = ast.parse(f"def {ANONYMOUS}(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args, definition.body = function.args, [ast.copy_location(ast.Return(function.body), function.body)]
    return ast.copy_location(definition, function)


def function_text(source: Source, function: ast.FunctionDef) -> MappedText:
    """A function alone, with no decorators and no comments, so that editing those changes nothing in it."""
    whole = span_of(source, function)
    if function.name == ANONYMOUS and whole.text.startswith("lambda"):
        body = span_of(source, function.body[0])
        text = MappedText.of(source).cut(body.start, body.end)
        return MappedText.concat([f"def {ANONYMOUS}({', '.join(parameters(function))}):\n return (\n", text, "\n)\n"])
    text = MappedText.of(source).cut(source.lines.starts[whole.line], whole.end)
    parts: list[str] = ["if True:\n"] if whole.indent else []
    for start, end in _kept(str(text)):
        parts += [text.cut(start, end), "\n"]
    return MappedText.concat(parts)


@recent(64)
def _qualified_names(source: Source) -> dict[int, str]:
    """By the line of each definition."""
    names: dict[int, str] = {}
    pending: list[tuple[ast.AST, str]] = [(parse(source), "")]
    for node, prefix in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names[node.lineno] = prefix + node.name
            prefix = names[node.lineno] + ("." if isinstance(node, ast.ClassDef) else ".<locals>.")
        pending += ((child, prefix) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return names


def qualified_name(source: Source, function: ast.AST) -> str:
    """A function's `__qualname__`."""
    return _qualified_names(source).get(getattr(function, "lineno", 0), "<lambda>")


def earlier_namesakes(source: Source, function: ast.AST) -> int:
    """How many functions of the same qualified name a notebook defines above one. 0 in any other file."""
    own, line = qualified_name(source, function), getattr(function, "lineno", 0)
    return sum(name == own and at < line for at, name in _qualified_names(source).items()) if source.cells else 0


def dotted_name(node: ast.AST) -> str:
    """`a.b.c` for that expression, and the empty string for any other kind."""
    if isinstance(node, ast.Attribute):
        base = dotted_name(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def local_names(function: ast.FunctionDef) -> set[str]:
    names, shared = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}, set()
    for node in (node for statement in function.body for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            shared.update(node.names)
    return names - shared


@recent(1024)
def free_references(function: ast.FunctionDef) -> dict[str, ast.expr]:
    """The longest dotted names, such as `config.SIZE`, that a function's body takes from outside it."""
    own = local_names(function)
    found: dict[str, ast.expr] = {}
    pending: list[ast.AST] = list(reversed(function.body))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.expr) and (name := dotted_name(node)):
            if name.partition(".")[0] not in own:
                found.setdefault(name, node)
        else:
            skipped = node.annotation if isinstance(node, ast.AnnAssign) else None
            pending += reversed([child for child in ast.iter_child_nodes(node) if child is not skipped])
    return found


def parameters(node: ast.FunctionDef) -> list[str]:
    return [each.arg for each in (*node.args.posonlyargs, *node.args.args)]


def is_well_formed(source: Source) -> bool:
    """False only for a Python file or a notebook that does not parse."""
    if source.is_notebook:
        return not as_python(source).mistakes
    try:
        return source.path.suffix != ".py" or bool(parse(source))
    except PythonSyntaxError:
        return False
