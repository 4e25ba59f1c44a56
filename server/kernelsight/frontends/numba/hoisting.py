"""Moves a kernel out of its factory, so that numba compiles it once and not for each call of the factory."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.model.text import Edit, Span, apply_edits, follow
from kernelsight.syntax.python.module import definition_span, free_references, parse


def hoist(kernel: Dispatcher, passed: str, edits: Sequence[Edit]) -> list[Edit]:
    """`edits` make the closure value `passed` a parameter. Those inside the kernel move with it."""
    scope, source = kernel.function.scope, kernel.function.scope.source
    module = list(scope.chain())[-1]
    decorators = {n.id for each in kernel.node.decorator_list for n in ast.walk(each) if isinstance(n, ast.Name)}
    names = ({name.partition(".")[0] for name in free_references(kernel.node)} | decorators) - {passed}
    if left := sorted(name for name in names if scope.owner(name) not in (module, None)):
        raise RefusedError(f"the kernel also takes `{left[0]}` from its factory")
    if kernel.node.name in module.values or not kernel.node.decorator_list:
        raise RefusedError(f"`{kernel.node.name}` cannot be moved to the top of the module")
    whole = definition_span(source, kernel.node)
    top = next(each for each in reversed(parse(source).body) if each.lineno <= kernel.node.lineno)
    first = min(node.lineno for node in (top, *getattr(top, "decorator_list", ()))) - 1
    while first and source.line_span(first - 1).text.startswith("#"):
        first -= 1
    start = whole.line
    while source.line_span(start - 1).text.lstrip().startswith("#"):
        start -= 1
    after = re.compile(r"[^\r\n]*\s*[\r\n]|[^\r\n]*").match(source.plain, whole.end)
    lines = Span(source, source.lines.starts[start], after.end() if after else whole.end)
    inside = [edit for edit in edits if lines.contains(edit.span)]
    text = apply_edits(inside)[source.path].text[slice(*follow(lines, inside))].replace("\r\n", "\n")
    moved = re.sub(rf"(?m)^{whole.indent}", "", text).rstrip() + "\n\n\n"
    return [source.line_span(first).prepend(moved), lines.replace(""), *(edit for edit in edits if edit not in inside)]
