"""How a Python file spells things: by the names that it has already imported, where it can."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from kernelsight.frontends.api import RefusedError
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Module, Scope, Site, Value, library_name
from kernelsight.model.text import Edit, Source, Span
from kernelsight.syntax.python.module import dotted_name, parse, parse_expression, span_of
from kernelsight.syntax.python.scopes import scopes_of

_DTYPE_POSITIONS = dict.fromkeys("zeros ones empty array device_array zeros_like ones_like empty_like".split(), 1)
_DTYPE_POSITIONS |= {"astype": 0, "full": 2, "arange": 3, "randint": 3, "integers": 3}


def _visible(scope: Scope) -> list[str]:
    return [name for each in scope.chain() for name in each.values if name.isidentifier()]


def _is_bound_below(name: str, place: Span) -> bool:
    file = scopes_of(place.source)
    bindings = file.bindings.get((file.tree, name), ())
    return bool(bindings) and all(file.span(each).start > place.start for each in bindings)


def spell_library(scope: Scope, options: Sequence[str], at: Span | None = None) -> str | None:
    """The shortest spelling of any of some dotted library names, such as `np.uint32` or `uint32`.

    An import below `at` does not count: a kernel with a signature is compiled where it is defined.
    """
    found: list[str] = []
    for name in (each for each in _visible(scope) if at is None or not _is_bound_below(each, at)):
        owner = scope.owner(name)
        if owner and (imported := library_name(owner.values.get(name))):
            found += (
                name + option.removeprefix(imported) for option in options if f"{option}.".startswith(f"{imported}.")
            )
    return min(found, key=lambda spelling: spelling.count("."), default=None)


def spell_value(run: Interpreter, scope: Scope, name: str, value: Value) -> str | None:
    """How code in a scope can name a value that is called `name` elsewhere."""
    last = name.rpartition(".")[2]
    if run.evaluate.lookup(last, scope) is value:
        return last
    holders = ((each, run.evaluate.lookup(each, scope)) for each in _visible(scope))
    return next(
        (f"{each}.{last}" for each, held in holders if isinstance(held, Module) and run.member(held, last) is value),
        None,
    )


def add_import(source: Source, statement: str) -> Edit:
    """Above the first import that is not from `__future__`."""
    imports = [node for node in parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
    imports = [node for node in imports if span_of(source, node).text.startswith(("import", "from"))]  # not `%run`
    first = next((node for node in imports if getattr(node, "module", "") != "__future__"), None)
    if first is None and imports:
        return source.line_span(span_of(source, imports[-1]).line).append(f"\n{statement}")
    start = span_of(source, first).start if first else int(source.text.startswith("\ufeff"))
    return Span(source, start, start).replace(f"{statement}\n")


def append_argument(whole: Span, text: str) -> Edit:
    """Add to a list that ends with its closing bracket, after its last item and before any comment."""
    strings_or_comments = r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#[^\r\n]*"""
    before = re.sub(strings_or_comments, lambda found: found[1] or " " * len(found[0]), whole.text[:-1]).rstrip()
    last = Span(whole.source, whole.start, whole.start + len(before))
    comma = "," * (len(whole.places) > 1)
    return last.append(text if before[-1] in "([" else f" {text}{comma}" if before[-1] == "," else f", {text}")


def is_primary(text: str) -> bool:
    """Whether `.method()` can follow an expression without parentheses."""
    return isinstance(parse_expression(f"({text})"), ast.Name | ast.Attribute | ast.Subscript | ast.Call)


def _reassigned(names: set[str], body: ast.AST, after: ast.expr, before: ast.AST) -> bool:
    stores = (n for n in ast.walk(body) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n.id in names)
    return any(after.lineno < store.lineno < getattr(before, "lineno", 0) for store in stores)


def at_launch(expression: str, made: Site, launch: Site) -> str | None:
    """How a launch can spell an expression of the scope in which its kernel was made.

    In another scope that works for a parameter of the kernel's factory, if the launch's scope calls the factory once.
    """
    assert made.scope and launch.scope
    body = launch.scope.function.node if launch.scope.function else parse(launch.source)
    factory = made.scope.function.node if made.scope.function else None
    origin, value = made.node, parse_expression(expression.strip())
    names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    if made.scope is not launch.scope and any(made.scope.owner(name) is not launch.scope.owner(name) for name in names):
        if (
            not isinstance(factory, ast.FunctionDef)
            or not isinstance(value, ast.Name)
            or len(made.scope.history.get(value.id, ())) != 1
        ):
            return None
        calls = [
            n
            for n in ast.walk(body)
            if isinstance(n, ast.Call) and dotted_name(n.func).rpartition(".")[2] == factory.name
        ]
        parameters = [each.arg for each in factory.args.args if each.arg not in ("self", "cls")]
        given = (
            {k.arg: k.value for k in calls[0].keywords} | dict(zip(parameters, calls[0].args, strict=False))
            if len(calls) == 1
            else {}
        )
        if value.id not in given:
            return None
        origin, value = calls[0], given[value.id]
        expression = span_of(launch.source, value).text
        names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    pure = all(dotted_name(n.func) in ("len", "int", "float") for n in ast.walk(value) if isinstance(n, ast.Call))
    return (
        expression.strip()
        if pure and isinstance(origin, ast.expr) and not _reassigned(names, body, origin, launch.node)
        else None
    )


def retype_array(scope: Scope, made: Span, dtype: str) -> Edit:
    """Change the dtype in the call that gives an array its own, or convert its result."""
    library = "cupy" if re.match(r"cp\.|cupy\.", made.text) else "numpy"
    name = spell_library(scope, [f"{library}.{dtype}"], made) or repr(dtype)
    calls = (node for node in ast.walk(parse(made.source)) if isinstance(node, ast.Call))
    call = next((node for node in calls if span_of(made.source, node) == made), None)
    maker = getattr(call.func, "attr", getattr(call.func, "id", "")) if call else ""
    # CuPy converts the step of a range too, and that may be negative.
    stepped = (
        call is not None and (library, maker) == ("cupy", "arange") and len(call.args) > 2 and dtype.startswith("u")
    )
    if call and maker in _DTYPE_POSITIONS and not stepped:
        keyword = next((each.value for each in call.keywords if each.arg == "dtype"), None)
        if (written := keyword or next(iter(call.args[_DTYPE_POSITIONS[maker] :]), None)) is None:
            return append_argument(made, f"dtype={name}")
        span = span_of(made.source, written)
        sized = re.search(r"(?<=[.'\"])(?:u?int|float)(?:8|16|32|64|p)\b", span.text)
        return (
            Span(span.source, span.start + sized.start(), span.start + sized.end()).replace(dtype)
            if sized
            else span.replace(name)
        )
    if "device" in maker:
        raise RefusedError(
            f"the array on line {made.shown_line} is made on the device with a dtype that cannot be edited"
        )
    if is_primary(made.text):
        return made.append(f".astype({name})")
    return Edit(made, f"({made.source.text[made.start : made.end]}).astype({name})")
