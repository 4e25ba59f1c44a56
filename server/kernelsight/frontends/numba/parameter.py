"""Turns a global or closure value of a numba kernel into a parameter."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernelsight.frontends.api import RefusedError, required
from kernelsight.frontends.hostcode import expressions
from kernelsight.frontends.hostcode.expressions import Expression, last_name
from kernelsight.frontends.hostcode.following import Flow, Use
from kernelsight.frontends.hostcode.modules import Modules, uneditable
from kernelsight.frontends.hostcode.naming import Speller
from kernelsight.frontends.hostcode.stability import Interval
from kernelsight.frontends.numba import allowed
from kernelsight.frontends.numba.discovery import JIT, Dispatcher, kernels, spell_type
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.signatures import pins
from kernelsight.frontends.parameters import check_free, fresh_name, means_only, needing, rename, uses_of
from kernelsight.frontends.python_names import append_argument, spell_library
from kernelsight.launches.python import arrays
from kernelsight.launches.python.calls import decorator_name, wrapped_function
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Value, library_name
from kernelsight.model.text import Edit, Source, Span
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.syntax.python.module import span_of
from kernelsight.syntax.python.scopes import Scopes

_CONFIGURING = ("forall", "configure")
_TAKING_ARGUMENTS = ("specialize", "compile", "compile_device", "call", "__call__", "__getitem__")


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
        name = spell_library(run.scopes[source.path], [f"{home}.{dtype}" for home in ("numba", "numba.types")], span)
        if name is None:
            raise RefusedError(f"its signature would need numba's `{dtype}`, which the file does not import")
        yield append_argument(span, name + bracket + axes)
    else:
        raise RefusedError("its signature is not written in its decorator")


def _declared(run: Interpreter, function: Span, kind: str) -> Iterator[Edit]:
    for event in run.events:
        wrapped, options = wrapped_function(event), event.parts[0]
        if (
            wrapped
            and span_of(wrapped.scope.source, wrapped.node) == function
            and decorator_name(options) in JIT
            and options.op == "call"
            and options.site
        ):
            for node in getattr(options.site.node, "args", [])[:1]:
                yield from _extend_signature(options.site.source, node, kind, run)


def made_alike(run: Interpreter, kernel: Dispatcher) -> list[Dispatcher]:
    """Every kernel that is made from the same `def`: one for each call of its factory."""
    return [each for each in kernels(run, kernel.function.scope.source) if each.node is kernel.node]


def definition_at(modules: Modules, span: Span | None) -> tuple[Scopes, ast.FunctionDef]:
    """The innermost function around a place."""
    assert span
    file = modules.file(span.source)
    return file, [n for n in file.nodes if isinstance(n, ast.FunctionDef) and file.span(n).contains(span)][-1]


def find_calls(modules: Modules, file: Scopes, function: ast.FunctionDef, value: Expression | None = None) -> list[Use]:
    """Every launch of a kernel, or call of a device function, with the value as it can be written there."""
    found: list[Use] = []

    def compiles(user: Scopes, decorator: ast.expr) -> bool:
        called = decorator.func if isinstance(decorator, ast.Call) else decorator
        return modules.library_name(user, called) in (*JIT, *allowed.CPU_JIT)

    def step(use: Use) -> list[Use] | None:
        if use.called:
            flow.claim(use)
            found.append(replace(use, node=use.called))
            return []
        if use.member == "py_func" or (isinstance(use.parent, ast.Subscript) and use.parent.value is use.node):
            return [replace(use, node=use.parent)]
        if use.method_call and use.member in _CONFIGURING:
            return [replace(use, node=use.method_call)]
        if use.passed_to and compiles(use.file, use.passed_to.func):
            return [replace(use, node=use.passed_to)]
        return [] if use.member not in ("", *_CONFIGURING, *_TAKING_ARGUMENTS) else None

    for decorator in function.decorator_list:
        if not compiles(file, decorator) and last_name(decorator) != "staticmethod":
            raise uneditable(file, decorator, f"`{function.name}`")
    flow = Flow(modules, f"`{function.name}`", step)
    flow.run([Use(file, function, value)])
    return found


def _frozen(modules: Modules, constant: Variable, uses: Sequence[Node], kernel: ast.FunctionDef) -> Expression:
    """A device function takes the value when any kernel first needs it, so nothing may change it from then on."""
    found: list[Expression] = []
    for use in uses:
        file, function = definition_at(modules, use.span)
        value = expressions.read(modules, file, constant.name, function.body[0])
        if constant.type.kind == "array":
            value = replace(value, containers=value.containers | {constant.name.rpartition(".")[2]})
        found.append(value if function is kernel else Interval(modules, file, function).keep(value))
    if len({tuple(map(modules.origin, each.names)) for each in found}) > 1:
        raise RefusedError(f"`{constant.name}` is not the same variable in each function")
    return found[0]


def _type_of(run: Interpreter, kernel: Dispatcher, constant: Variable, value: Value) -> tuple[str, bool]:
    """How a signature spells it, and whether each kernel of the factory has it of that type."""

    def spelt(each: Value) -> str | None:
        return spell_type(data) if (data := arrays.of_nested(each)) and not library_name(each) else None

    if (kind := spelt(value)) is None:
        raise RefusedError("it is not a number of yours, or a table of numbers, of a known type")
    if isinstance(value, tuple) and len(set(map(spelt, value))) > 1:
        raise RefusedError("its entries are of different types, and those of an array are not")
    owner = kernel.function.scope.owner(constant.name)
    others = (run.evaluate.lookup(constant.name, each.function.scope) for each in made_alike(run, kernel))
    return kind, not (owner and owner.function) or all(spelt(each) == kind for each in others)


def _check_as_array(constant: Variable, uses: Sequence[Node]) -> None:
    for use in uses if constant.type.kind == "tuple" else ():
        if use.parent and use.parent.kind == "binary":
            raise RefusedError(f"`{use.parent.text}` would mean something else for an array")


def runtime_parameter(run: Interpreter, scope: Globals, program: Function, constant: Variable) -> list[Edit]:
    kernel, uses = scope.kernel, uses_of(program, [constant])
    kind, one_type = _type_of(run, kernel, constant, scope.values.get(constant))
    check_free(program, uses)
    _check_as_array(constant, uses)
    functions = needing(program, uses)
    name = fresh_name(constant.name, functions, means_only(constant.name, functions, uses))
    modules = Modules(run.project.snapshot, kernel.function.scope.source.path)
    value = _frozen(modules, constant, uses, definition_at(modules, program.parameter_list.span)[1])
    speller = Speller(modules)
    definitions = [definition_at(modules, each.parameter_list.span) for each in functions]
    edits = required(rename(uses, name))
    for function, (file, node) in zip(functions, definitions, strict=True):
        if node.args.defaults or node.args.vararg or node.args.kwonlyargs or node.args.kwarg:
            raise RefusedError(f"`{function.name}` has default or variable arguments")
        declared = list(dict.fromkeys(_declared(run, file.span(node), kind)))
        if declared and not one_type:
            raise RefusedError("its values may be of several types, and the signature takes one")
        assert function.parameter_list.span
        edits += [append_argument(function.parameter_list.span, name), *declared]
        calls = find_calls(modules, file, node, value)
        inside = [use for use in calls if (use.file, use.file.activation_of(use.node)) in definitions]
        for use, text in [*((use, name) for use in inside), *speller.at_each(u for u in calls if u not in inside)]:
            argument = f"{name}={text}" if getattr(use.node, "keywords", ()) else text
            if constant.shape and function is program:
                on_device = speller.library(use, ["numba.cuda.to_device"], ("from numba import cuda", "cuda.to_device"))
                argument = f"{on_device}({text})"
            edits.append(append_argument(use.file.span(use.node), argument))
    edits += (append_argument(pin, kind) for pin in pins(kernel) if pin.text.endswith(")"))
    return [*speller.imports, *dict.fromkeys(edits)]
