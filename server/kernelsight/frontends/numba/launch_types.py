"""What is likely of a launch's argument types, where the reading of host code leaves some open."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from kernelsight.frontends.numba.discovery import launched, python_function
from kernelsight.frontends.signatures.buffers import Buffers, merged
from kernelsight.frontends.signatures.kinds import Kind
from kernelsight.frontends.signatures.pins import pinned_argument
from kernelsight.frontends.signatures.usage import Use, references_of, uses
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.estimates import Estimate
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.values import MISSING, Symbol, Value, library_name
from kernelsight.syntax import directives
from kernelsight.syntax.python.module import definition_span, name_span, parse_expression

MAX_BRANCHES = 2
MAX_TAKERS = 8


def _is_typed(value: Value) -> bool:
    return bool(Kind.of(value).spell() or library_name(value) or dtype_of(value))


def _likely(value: Value, estimate: Estimate) -> Kind:
    if isinstance(value, tuple) and items(value):
        return Kind(items=tuple(_likely(each, estimate) for each in value))
    found = estimate(value)
    return Kind.of(value if found is MISSING else found)


def _written_kind(node: ast.expr) -> Kind:
    """A declared layout of `A` takes any array, and so says nothing of this one."""
    try:
        kind = Kind.of_argument(pinned_argument(node))
    except ValueError:
        return Kind()
    return replace(kind, layout=None) if kind.layout == "A" else kind


def _written_signature(kernel: Symbol) -> list[Kind]:
    """The types in a kernel's one pin, or else in its decorator's one signature."""
    function = python_function(kernel)
    if function is None or not isinstance(function.node, ast.FunctionDef):
        return []
    source, options = function.scope.source, kernel.parts[0]
    above = directives.above(definition_span(source, function.node), name_span(source, function.node).line, "signature")
    texts = [each.text for each in above]
    if not texts and options.op == "call" and (declared := options.argument(0, "func_or_sig")) is not None:
        written = getattr(options.site and options.site.node, "args", [])
        texts = [declared] if isinstance(declared, str) else [ast.unparse(each) for each in written[:1]]
    try:
        (parsed,) = (parse_expression(each.replace("numba.", "").replace("nb.", "")) for each in texts)
    except (SyntaxError, ValueError):
        return []
    parts = parsed.args if isinstance(parsed, ast.Call) else parsed.elts if isinstance(parsed, ast.Tuple) else []
    return list(map(_written_kind, parts))


class LaunchTypes:
    def __init__(self, run: Interpreter) -> None:
        self._run = run
        kernels = ((launched(event), event) for event in run.events)
        self._buffers = Buffers([(kernel, event.parts[1:]) for kernel, event in kernels if python_function(kernel)])
        self._uses: dict[ast.AST, list[Use]] = {}
        self._declared: dict[Symbol, list[Kind]] = {}

    def possible(self, event: Symbol) -> list[tuple[Kind, ...]]:
        """By the defaults of settings, by each branch that makes an argument, and by other kernels' signatures."""
        found = []
        for branch in range(MAX_BRANCHES):
            estimate = Estimate(_is_typed, lambda _: MISSING, branch, types_only=True)
            found.append(tuple(self._completed(_likely(each, estimate), each) for each in event.parts[1:]))
        return list(dict.fromkeys(found))

    def _completed(self, kind: Kind, value: Value) -> Kind:
        return kind if kind.spell() else reduce(merged, self._declared_for(value), kind)

    def _declared_for(self, value: Value) -> Iterator[Kind]:
        for kernel, position in self._buffers.takers(value):
            if kernel not in self._declared:
                self._declared[kernel] = _written_signature(kernel)
            yield from (each for each in self._declared[kernel][position : position + 1] if each.ndim)

    def uses_of(self, kernel: Symbol) -> list[Use]:
        """For each of its parameters."""
        function = python_function(kernel)
        if function is None or not isinstance(function.node, ast.FunctionDef):
            return []
        if function.node not in self._uses:
            self._uses[function.node] = uses(function.node, references_of(self._run, function))
        return self._uses[function.node]

    def elsewhere(self, event: Symbol) -> list[list[Use]]:
        """For each argument whose type is open, what the other kernels that get it do with it."""
        found = []
        for value in event.parts[1:]:
            takers = [] if Kind.of(value).spell() else list(self._buffers.takers(value))[:MAX_TAKERS]
            others = ((kernel, at) for kernel, at in takers if kernel is not launched(event))
            found.append([use for kernel, at in others for use in self.uses_of(kernel)[at : at + 1]])
        return found
