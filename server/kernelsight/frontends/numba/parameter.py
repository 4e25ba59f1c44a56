"""Turns a global or closure value of a numba kernel into a parameter."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.numba.discovery import JIT, Dispatcher, spell_type
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.signatures import pins
from kernelsight.frontends.parameters import fresh_name, needing, rename_uses
from kernelsight.frontends.python_names import spell_library, spell_value
from kernelsight.launches.python import arrays
from kernelsight.launches.python.calls import decorator_name, wrapped_function
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value
from kernelsight.model.text import Edit, Source, Span
from kernelsight.model.tree import Function, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.python.module import PythonSyntaxError, dotted_name, parse, span_of


def append_argument(whole: Span, text: str) -> Edit:
    """Add to a list that ends with its closing bracket, after its last item and before any comment."""
    inside = re.sub(
        r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#[^\r\n]*""", lambda m: m[1] or " " * len(m[0]), whole.text[:-1]
    )
    before = inside.rstrip()
    last = Span(whole.source, whole.start, whole.start + len(before))
    return last.append(text if before[-1] in "([" else f" {text}," if before[-1] == "," else f", {text}")


def _extend_signature(source: Source, node: ast.expr, kind: str, run: Interpreter) -> Iterator[Edit]:
    span = span_of(source, node)
    if isinstance(node, ast.List):
        for each in node.elts:
            yield from _extend_signature(source, each, kind, run)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.rstrip().endswith(")"):
        before = span.text[: span.text.rindex(")")].rstrip()
        yield Span(source, span.start, span.start + len(before)).append(f"{'' if before[-1] in '(,' else ','} {kind}")
    elif isinstance(node, ast.Call | ast.Tuple):
        dtype, bracket, axes = kind.partition("[")
        name = spell_library(run.scopes[source.path], [f"{home}.{dtype}" for home in ("numba", "numba.types")])
        if name is None:
            raise RefusedError(f"its signature would need numba's `{dtype}`, which the file does not import")
        yield append_argument(span, name + bracket + axes)
    else:
        raise RefusedError("its signature is not written in its decorator")


def _declared(run: Interpreter, function: ast.AST, kind: str) -> Iterator[Edit]:
    for event in run.events:
        wrapped, options = wrapped_function(event), event.parts[0]
        if (
            wrapped
            and wrapped.node is function
            and decorator_name(options) in JIT
            and options.op == "call"
            and options.site
        ):
            for node in getattr(options.site.node, "args", [])[:1]:
                yield from _extend_signature(options.site.source, node, kind, run)
            return


def _references(run: Interpreter, source: Source, name: str) -> Iterator[tuple[Source, ast.expr]]:
    """Every place in the project that reads a name that is defined in a file."""
    for each in (source, *run.project.mentioning([name])):
        try:
            nodes = list(ast.walk(parse(each)))
        except PythonSyntaxError:
            raise RefusedError(f"{each.path.name} may use `{name}`, and has a syntax error") from None
        names = {name} | {node.asname for node in nodes if isinstance(node, ast.alias) and node.name == name}
        if each == source or not any(isinstance(node, ast.FunctionDef) and node.name == name for node in nodes):
            reads = (
                node for node in nodes if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            )
            yield from ((each, node) for node in reads if dotted_name(node).rpartition(".")[2] in names)


def _launches(run: Interpreter, kernel: Dispatcher, constant: Variable, value: Value) -> Iterator[Edit]:
    sites = {event.site.node: event.site for event in kernel.launches if event.site}
    configured = [event.parts[0].site.span for event in kernel.launches if event.parts[0].site]
    returned = {node.value for node in ast.walk(parse(kernel.function.scope.source)) if isinstance(node, ast.Return)}
    for source, node in _references(run, kernel.function.scope.source, kernel.node.name):
        span = span_of(source, node)
        if not any(each.path == span.path and each.start == span.start for each in configured) and not (
            sites and node in returned
        ):
            raise RefusedError(
                f"line {span.line + 1} of {source.path.name} uses `{kernel.node.name}` in a way that cannot be edited"
            )
    for site in sites.values():
        assert site.scope
        text = spell_value(run, site.scope, constant.name, value)
        if constant.shape and text and (to_device := spell_library(site.scope, ["numba.cuda.to_device"])):
            text = f"{to_device}({text})"
        elif text is None or constant.shape:
            raise RefusedError(
                f"the launch on line {site.span.line + 1} of {site.source.path.name} cannot name the value"
            )
        yield append_argument(site.span, text)


def _check_free(program: Function, constant: Variable) -> None:
    for node in program.nodes():
        sizes = node.kind == "call" and node.op.endswith((".shared.array", ".local.array"))
        if sizes and node.children and any(origin.variable is constant for origin in flow.origins(node.children[0])):
            raise RefusedError("it sizes a shared or local array")
        if node.kind == "call" and node.op.endswith(".const.array_like") and node.children[0].variable is constant:
            raise RefusedError("it is placed in constant memory")


def runtime_parameter(run: Interpreter, scope: Globals, program: Function, constant: Variable) -> list[Edit]:
    value, kernel = scope.values.get(constant), scope.kernel
    data = arrays.of_nested(value)
    if data is None or (kind := spell_type(data)) is None:
        raise RefusedError("it is not a number, or a table of numbers, of a known type")
    _check_free(program, constant)
    functions = needing(program, constant)
    name = fresh_name(constant, functions)
    edits = required(rename_uses(program, constant, name))
    for function in functions:
        span = function.parameter_list.span
        node = next(
            each
            for each, host in scope.functions.items()
            if span and host.name == function.name and span_of(host.scope.source, each).contains(span)
        )
        assert span and isinstance(node, ast.FunctionDef)
        if node.args.defaults or node.args.vararg:
            raise RefusedError(f"`{function.name}` has default or variable arguments")
        edits += [append_argument(span, name), *_declared(run, node, kind)]
        if function is not program:
            calls = [call.span for call in function.calls if call.span]
            if len(calls) != len(list(_references(run, span.source, function.name))):
                raise RefusedError(f"other code calls `{function.name}` too")
            edits += (
                append_argument(call, f"{name}={name}" if re.search(r"\w=[^=]", call.text) else name) for call in calls
            )
    edits += (append_argument(pin, kind) for pin in pins(kernel) if pin.text.endswith(")"))
    if isinstance(value, Symbol) and value.op == "name":
        raise RefusedError("it is a library's constant")
    return [*edits, *_launches(run, kernel, constant, value)]
