"""What the front ends for Python files share."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kernelsight.frontends.api import Build, Compiler, Context, NoCompile
from kernelsight.frontends.cuda_cpp.cells import unread_kernels
from kernelsight.frontends.isolation import isolated
from kernelsight.frontends.signatures.value_pins import malformed
from kernelsight.launches.python.calls import MEMOISERS
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.trace import trace
from kernelsight.launches.python.values import Scope
from kernelsight.model.jobs import AgentJob, Result
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError, as_python, parse, span_of, syntax_problem
from kernelsight.toolchain import libraries

_DEVICE_FUNCTION = re.compile(r"\b(?:cuda\.jit|rawkernel)\([^@]{0,400}?device\s*=\s*True")
_IN_STRING = re.compile(r"//.*|/\*[\s\S]*?\*/|\b__global__\s+void\s+(?!__launch_bounds__)(\w+)\s*\(")


def unparsed(source: Source, context: Context, error: PythonSyntaxError, pattern: str) -> list[NoCompile]:
    """The kernels of a file that does not parse, found by patterns whose one group is the name."""
    reason = f"the file has a syntax error on line {error.problem.span.shown_line}"
    spans = [Span(source, *found.span(found.lastindex or 0)) for found in re.finditer(pattern, source.plain)]
    kernels = [Kernel(span.text, span, context.target, reason=reason) for span in spans]
    return [NoCompile(kernels, [error.problem])] if kernels or _DEVICE_FUNCTION.search(source.text) else []


def _set_aside(source: Source, context: Context, patterns: Sequence[str], has_kernels: bool) -> list[Build]:
    """The kernels in what is not read of a notebook, and its syntax errors if it has any kernel."""
    of_cpp = {each.span for each in unread_kernels(source, context)}
    cpp_cells = {each.cell for each in of_cpp}
    broken = (each for each in as_python(source).mistakes if each.statement.cell not in cpp_cells)
    mistakes = {each.statement: syntax_problem(source, each.error) for each in broken}
    reasons = {part: f"it has a syntax error on line {each.span.shown_line}" for part, each in mistakes.items()}
    for cell in (each for each in source.cells if each.language == "other"):
        magic = cell.magics[-1]
        why = f"its cell is written to {magic.file}; check that file" if magic.file else ""
        reasons[Span(source, cell.body, cell.end)] = why or f"a cell under `%%{magic.name}` is not read"
    kernels = [
        Kernel(found[1], Span(source, *found.span(1)), context.target, reason=why)
        for part, why in reasons.items()
        for pattern in dict.fromkeys(patterns)
        for found in re.compile(pattern).finditer(source.plain, part.start, part.end)
        if Span(source, *found.span(1)) not in of_cpp
    ]
    first = {part.cell: problem for part, problem in reversed(mistakes.items())}  # as Python would stop there
    return [NoCompile(kernels, list(first.values()))] if kernels or (has_kernels and mistakes) else []


def _loose_strings(source: Source, builds: Sequence[Build], context: Context) -> list[Build]:
    """The kernels in a notebook's strings that no library was seen to take. No other file can import these."""
    kernels = [kernel for build in builds for kernel in build.kernels]
    may_stand_for_them = any(each.reason or not each.extent for each in kernels)
    if not source.is_notebook or may_stand_for_them:
        return []
    nodes = (each for each in ast.walk(parse(source)) if isinstance(each, ast.Constant))
    strings = dict.fromkeys(span_of(source, each) for each in nodes if "__global__" in str(each.value))
    found = (each for span in strings for each in _IN_STRING.finditer(source.plain, span.start, span.end))
    why, names = "its string is not seen to reach a library that Kernelsight reads", {each.name for each in kernels}
    loose = [
        Kernel(each[1], Span(source, *each.span(1)), context.target, reason=why)
        for each in found
        if each[1] and each[1] not in names
    ]
    return [NoCompile(loose)] if loose else []


async def choose_python(_compiler: Compiler, context: Context, library: str) -> tuple[str, tuple[str, ...]]:
    """The interpreter for `AgentJob.python`, and notes for the kernel. Raises ToolError."""
    choice = await libraries.choose(_compiler.run, context.settings.python, library, context.target.arch)
    return choice.python, choice.notes


async def run_agent(
    compiler: Compiler, context: Context, library: str, request: Mapping[str, object] | str
) -> tuple[Result, tuple[str, ...]]:
    """Run a request, or its JSON, in the user's interpreter if it can be. Raises ToolError."""
    python, notes = await choose_python(compiler, context, library)
    text = request if isinstance(request, str) else json.dumps(request)
    return await compiler.run(AgentJob(library, text, python)), notes


def is_memoised(scope: Scope) -> bool:
    """Whether a factory keeps its kernels: by a decorator, or by a test of whether a dictionary has the key."""
    functions = [each.function for each in scope.chain() if each.function]
    tests = (node for function in functions for node in ast.walk(function.node))
    return any(function.marks & MEMOISERS for function in functions) or any(
        isinstance(node, ast.NotIn | ast.In)
        or getattr(node, "attr", "") in ("get", "setdefault")
        or getattr(node, "id", "") == "KeyError"
        for node in tests
    )


class PythonFrontend(NamedTuple):
    """A library whose kernels are made by Python code."""

    signs: Collection[str]
    """A file that holds none of these texts has no kernel of the library."""
    watches: Callable[[str], bool]
    """Picks, by dotted name, the library's functions that make kernels."""
    words: Collection[str]
    """The last parts of those names."""
    named: str
    """Finds the kernels of a file that does not parse. Its one group is the name."""
    builds: Callable[[Source, Interpreter, Context], Sequence[Build]]
    requires: str = ""
    """A text that such a file holds too."""


def plan_python(frontends: Sequence[PythonFrontend], source: Source, context: Context) -> Sequence[Build]:
    """The host code is traced once, for all the libraries."""
    concerned = [each for each in frontends if any(sign in source.text for sign in each.signs)]
    concerned = [each for each in concerned if each.requires in source.text]
    if not source.holds_python or not concerned:
        return []
    words = {word for each in concerned for word in each.words}
    try:
        run = trace(source, context.snapshot, lambda name: any(each.watches(name) for each in concerned), words)
    except PythonSyntaxError as error:
        return unparsed(source, context, error, "|".join(each.named for each in concerned))
    builds = [build for each in concerned for build in isolated(source, partial(each.builds, source, run, context))]
    builds += _loose_strings(source, builds, context)
    builds += _set_aside(source, context, [each.named for each in concerned], bool(builds))
    problems = [*malformed(source), *dict.fromkeys(run.unparsed.values())] if builds else []
    return [*builds, NoCompile(problems=problems)] if problems else builds
