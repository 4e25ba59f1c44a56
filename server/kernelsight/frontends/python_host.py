"""What the front ends for Python files share."""

from __future__ import annotations

import re

from kernelsight.frontends.api import Context, Settled
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError


def unparsed(source: Source, context: Context, error: PythonSyntaxError, pattern: str) -> list[Settled]:
    """The kernels of a file that does not parse, found by a pattern whose one group is the name."""
    reason = f"the file has a syntax error on line {error.problem.span.line + 1}"
    spans = [Span(source, *found.span(1)) for found in re.finditer(pattern, source.plain)]
    kernels = [Kernel(span.text, span, context.target, reason=reason) for span in spans]
    return [Settled(kernels, [error.problem])] if kernels else []
