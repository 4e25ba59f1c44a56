"""What the front ends for Python files share."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from kernelsight.frontends.api import Compiler, Context, Settled
from kernelsight.model.jobs import AgentJob, Result
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError
from kernelsight.toolchain import interpreters


def unparsed(source: Source, context: Context, error: PythonSyntaxError, pattern: str) -> list[Settled]:
    """The kernels of a file that does not parse, found by a pattern whose one group is the name."""
    reason = f"the file has a syntax error on line {error.problem.span.line + 1}"
    spans = [Span(source, *found.span(1)) for found in re.finditer(pattern, source.plain)]
    kernels = [Kernel(span.text, span, context.target, reason=reason) for span in spans]
    return [Settled(kernels, [error.problem])] if kernels else []


async def choose_python(_compiler: Compiler, context: Context, library: str) -> tuple[str, tuple[str, ...]]:
    """The interpreter for `AgentJob.python`, and notes for the kernel. Raises ToolError."""
    return await interpreters.choose(context.settings.python, library)


async def run_agent(
    compiler: Compiler, context: Context, library: str, request: Mapping[str, object] | str
) -> tuple[Result, tuple[str, ...]]:
    """Run a request, or its JSON, in the user's interpreter if it can be. Raises ToolError."""
    python, notes = await choose_python(compiler, context, library)
    text = request if isinstance(request, str) else json.dumps(request)
    return await compiler.run(AgentJob(library, text, python)), notes
