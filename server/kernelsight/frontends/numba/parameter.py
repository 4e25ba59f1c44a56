"""Turns a global or closure value of a numba kernel into a parameter."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.numba.discovery import JIT, Dispatcher, kernels, launched, spell_type
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.signatures import pins
from kernelsight.frontends.parameters import check_free, fresh_name, needing, rename, uses_of
from kernelsight.frontends.python_names import append_argument, at_launch, spell_library, spell_value
from kernelsight.launches.python import arrays
from kernelsight.launches.python.calls import decorator_name, wrapped_function
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Symbol, Value, library_name
from kernelsight.model.text import Edit, Source, Span
from kernelsight.model.tree import Function, Variable
from kernelsight.syntax.python.module import PythonSyntaxError, dotted_name, parse, span_of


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
            nodes = list(ast.walk(run.tree(each)))
        except PythonSyntaxError:
            raise RefusedError(f"{each.path.name} may use `{name}`, and has a syntax error") from None
        names = {name} | {node.asname for node in nodes if isinstance(node, ast.alias) and node.name == name}
        if each == source or not any(isinstance(node, ast.FunctionDef) and node.name == name for node in nodes):
            reads = (
                node for node in nodes if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            )
            yield from ((each, node) for node in reads if dotted_name(node).rpartition(".")[2] in names)


def made_alike(run: Interpreter, kernel: Dispatcher) -> list[Dispatcher]:
    """Every kernel that is made from the same `def`: one for each call of its factory."""
    return [each for each in kernels(run, kernel.function.scope.source) if each.node is kernel.node]


def _launch_edit(run: Interpreter, kernel: Dispatcher, event: Symbol, constant: Variable, value: Value) -> Edit:
    site, scope = event.site, kernel.function.scope
    assert site and site.scope and kernel.made.site
    owner = scope.owner(constant.name)
    if owner and owner.function:
        text = at_launch(constant.name, replace(kernel.made.site, scope=owner), site)
    else:
        text = spell_value(run, site.scope, constant.name, value)
    if constant.shape and text and (to_device := spell_library(site.scope, ["numba.cuda.to_device"])):
        return append_argument(site.span, f"{to_device}({text})")
    if text is None or constant.shape or event.keywords:
        raise RefusedError(f"the launch on line {site.span.line + 1} of {site.source.path.name} cannot name the value")
    return append_argument(site.span, text)


def _launches(run: Interpreter, kernel: Dispatcher, constant: Variable, value: Value) -> Iterator[Edit]:
    source, alike = kernel.function.scope.source, made_alike(run, kernel)
    launches = [(each, event) for each in alike for event in each.launches if event.site]
    configured = {(span.path, span.start) for _, event in launches if (span := event.parts[0].span)}
    returned = {node.value for node in ast.walk(run.tree(source)) if isinstance(node, ast.Return)}
    for user, node in _references(run, source, kernel.node.name):
        span = span_of(user, node)
        if (span.path, span.start) not in configured and not (
            node in returned and all(each.launches for each in alike)
        ):
            raise RefusedError(
                f"line {span.line + 1} of {user.path.name} uses `{kernel.node.name}` in a way that cannot be edited"
            )
    shared = {
        event.span
        for event in run.events
        if launched(event) is not None and all(event is not own for _, own in launches)
    }
    if any(event.span in shared for _, event in launches):
        raise RefusedError("one of its launches launches other kernels too")
    yield from dict.fromkeys(_launch_edit(run, each, event, constant, value) for each, event in launches)


def _signature_edits(run: Interpreter, function: Function, name: str, kind: str) -> Iterator[Edit]:
    span = function.parameter_list.span
    assert span
    definitions = (node for node in ast.walk(parse(span.source)) if isinstance(node, ast.FunctionDef))
    node = [each for each in definitions if span_of(span.source, each).contains(span)][-1]
    if node.args.defaults or node.args.vararg:
        raise RefusedError(f"`{function.name}` has default or variable arguments")
    yield append_argument(span, name)
    yield from _declared(run, node, kind)


def runtime_parameter(run: Interpreter, scope: Globals, program: Function, constant: Variable) -> list[Edit]:
    value, kernel = scope.values.get(constant), scope.kernel
    data = arrays.of_nested(value)
    if data is None or library_name(value) or (kind := spell_type(data)) is None:
        raise RefusedError("it is not a number of yours, or a table of numbers, of a known type")
    uses = uses_of(program, [constant])
    check_free(program, uses)
    functions = needing(program, uses)
    name = fresh_name(constant.name, functions, reusable=True)
    edits = required(rename(uses, name))
    for function in functions:
        edits += _signature_edits(run, function, name, kind)
        if function is not program and (span := function.definition.span):
            calls = [call.span for call in function.calls if call.span]
            if len(calls) != len(list(_references(run, span.source, function.name))):
                raise RefusedError(f"other code calls `{function.name}` too")
            edits += (
                append_argument(call, f"{name}={name}" if re.search(r"\w=[^=]", call.text) else name) for call in calls
            )
    edits += (append_argument(pin, kind) for pin in pins(kernel) if pin.text.endswith(")"))
    return [*edits, *_launches(run, kernel, constant, value)]
