"""Runs a notebook's cells from the top. The wary reading takes it that any cell may have run before any other."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from kernelsight.launches.python import mentions
from kernelsight.launches.python.certainty import CELL_ORDER
from kernelsight.launches.python.project import is_library
from kernelsight.launches.python.values import Scope, unknown
from kernelsight.model.recent import recent
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import span_of
from kernelsight.syntax.python.scopes import Name, Scopes, scopes_of

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter


def _outcome(file: Scopes, binding: ast.AST) -> object:
    """The same for bindings that give a name the same value, and for those of one cell, which runs as a whole."""
    value, parent = file.assigned(binding), file.parents[binding]
    if isinstance(parent, ast.Import | ast.ImportFrom):
        return getattr(parent, "module", None), ast.dump(binding)
    if value and all(isinstance(each, ast.Constant | ast.Tuple | ast.Load) for each in ast.walk(value)):
        return ast.dump(value)
    return file.span(binding).cell


def _reshapes(use: ast.AST) -> bool:
    if not isinstance(use, ast.Attribute):
        return False
    return use.attr == "resize" or (use.attr in ("shape", "dtype", "strides") and not isinstance(use.ctx, ast.Load))


def _is_unsettled(name: Name) -> bool:
    file = name.file
    if any(file.scope_of(each) is not file.tree for each in name.bindings):
        return True
    if any(_reshapes(file.parents[read]) for read in name.reads):
        return True
    outcomes: dict[object, list[object]] = defaultdict(list)
    for binding in name.bindings:
        outcomes[file.span(binding).cell].append(_outcome(file, binding))
    return len(outcomes) > 1 and len({each for own in outcomes.values() for each in own}) > 1


@recent(16)
def unsettled(source: Source) -> frozenset[str]:
    """The globals of a notebook whose value depends on which cell ran last. None, of any other file."""
    if not source.is_notebook:
        return frozenset()
    file = scopes_of(source)
    names = [Name(file, scope, text) for scope, text in file.bindings if scope is file.tree]
    stars = (getattr(file.parents[each], "module", None) for each in file.bindings.get((file.tree, "*"), ()))
    anything = "*" in mentions.changes(file.tree).variables or not all(is_library(each or "") for each in stars)
    return frozenset(each.text for each in names if anything or _is_unsettled(each))


def _let_other_cells_run(run: Interpreter, scope: Scope) -> None:
    run.forgetting.stored |= mentions.of(run.tree(scope.source)).stored
    for name, value in list(scope.values.items()):
        if run.forgetting.is_code(value) or (name.startswith("__") and name.endswith("__")):
            continue
        if name not in unsettled(scope.source):
            run.sharing.loosen(name, value)
        elif not any(value is each for each in run.defaults):
            run.forgetting.forget(value)
            run.defaults[other := unknown("another cell assigns it too")] = CELL_ORDER
            scope.assign(name, other)


def _is_timed(source: Source, statement: ast.stmt) -> bool:
    """`timeit` runs its code in a function, so what that assigns is its own."""
    span = span_of(source, statement)
    in_cell = span.cell is not None and any(each.name == "timeit" for each in span.cell.magics)
    return in_cell or source.line_span(span.line).text.lstrip().startswith("%timeit")


def statements(run: Interpreter, scope: Scope) -> Iterator[ast.stmt]:
    """A module's top level, each statement to be executed before the next is asked for."""
    source, body = scope.source, run.tree(scope.source).body
    if not source.is_notebook:
        yield from body
        return
    for _, cell in groupby(body, lambda each: source.shown_line(each.lineno - 1).cell):
        for is_timed, part in groupby(cell, lambda each: _is_timed(source, each)):
            before = dict(scope.values) if is_timed else {}
            yield from part
            for name, value in before.items():
                if scope.values.get(name) is not value:
                    scope.assign(name, value)
        if run.wary:
            _let_other_cells_run(run, scope)
