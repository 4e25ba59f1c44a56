"""Spells edits of a numba kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from kernelsight.frontends import spelling
from kernelsight.frontends.api import BakedValue, Capabilities, Naming, Redefinition, RefusedError, Rewrite, required
from kernelsight.frontends.numba.callers import NumbaCallers
from kernelsight.frontends.numba.casts import Casts
from kernelsight.frontends.numba.hoisting import captured, hoist, out_of_factory
from kernelsight.frontends.numba.parameter import made_alike, runtime_parameter
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.remaking import in_one_program, redefinition
from kernelsight.frontends.numba.thread_edits import NumbaThreadEdits
from kernelsight.frontends.parameters import uses_of
from kernelsight.frontends.python_host import is_memoised
from kernelsight.frontends.python_names import retype_array, spell_library
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import Scope, Value
from kernelsight.model.kernel import Launch
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import FLOAT32, Function, Node, Type, Variable
from kernelsight.syntax.python import lowering


def always_inlined(function: Function) -> Span | None:
    """The value in its decorator's `inline="always"`."""
    whole, parameters = function.definition.span, function.parameter_list.span
    pattern = re.compile(r"""\binline\s*=\s*(True|"always"|'always')""")
    found = pattern.search(whole.source.plain, whole.start, parameters.start) if whole and parameters else None
    return Span(whole.source, *found.span(1)) if whole and found else None


@dataclass(frozen=True)
class NumbaDialect:
    run: Interpreter
    globals: Globals
    language: Literal["python"] = "python"

    @cached_property
    def capabilities(self) -> Capabilities:
        callers = NumbaCallers(self.run, self.globals)
        threads = NumbaThreadEdits(self.globals)
        return Capabilities(
            array_types=self,
            forced_inlining=self,
            baked_values=self,
            callers=callers,
            redefinitions=self,
            thread_edits=threads,
        )

    def forced_inline(self, function: Function) -> Span | None:
        return always_inlined(function)

    def baked_values(self, program: Function) -> Iterator[BakedValue]:
        constants = captured(self.globals, program)
        names = [each.name for each in constants]
        for constant in constants:
            if constant.name not in self.globals.slice.unsure and (found := self.closure_values(constant)):
                uses, values = (
                    uses_of(program, [constant]),
                    {v if isinstance(v, int | float) else None for v in found[0]},
                )
                edits = partial(self._hoisted, program, constant)
                yield BakedValue(
                    constant.name, "captured", uses[0].span, uses, values, is_memoised(found[1]), True, edits, names
                )

    def redefinition(self, program: Function) -> Redefinition | None:
        def hoisted() -> list[Edit]:
            if constants := captured(self.globals, program):
                return self.out_of_factory(program, constants[0])
            return hoist(self.globals.kernel, "", [], self.run.project.snapshot)

        return redefinition(self.run, made_alike(self.run, self.globals.kernel), hoisted)

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        return lowering.arithmetic(op, a, b)

    def spell(self, kind: Type) -> str:
        return str(kind)

    def cast(self, casts: Sequence[tuple[Node, Type]], named: Sequence[Naming] = ()) -> list[Edit]:
        return Casts(self.run, self.globals.kernel.function.scope).edits(casts, named)

    def retype(self, variable: Variable, kind: Type) -> list[Edit]:
        raise RefusedError("a Python variable has no declared type")

    def runtime_parameter(self, program: Function, constant: Variable) -> list[Edit]:
        return runtime_parameter(self.run, self.globals, program, constant)

    def closure_values(self, constant: Variable) -> tuple[list[Value], Scope] | None:
        """What a closure value is in each kernel that the factory makes, and the factory's scope."""
        kernel = self.globals.kernel
        owner = kernel.function.scope.owner(constant.name)
        if owner is None or owner.function is None:
            return None
        return [
            self.run.evaluate.lookup(constant.name, each.function.scope)
            for each in in_one_program(made_alike(self.run, kernel))
        ], owner

    def out_of_factory(self, program: Function, constant: Variable) -> list[Edit]:
        return out_of_factory(self.run, self.globals, program, constant)

    def _hoisted(self, program: Function, constant: Variable) -> Rewrite:
        return Rewrite(tuple(self.out_of_factory(program, constant)))

    def narrow_floats(self, starters: Sequence[Node], like: Node | None, named: Sequence[Naming] = ()) -> list[Edit]:
        return self.cast([(node, FLOAT32) for node in starters], named)

    def keep_alive(self, variable: Variable, after: Node, real: bool) -> list[Edit]:
        """numba has no volatile store. An atomic on shared memory is kept as well, and needs no new argument."""
        kinds = [kind for use in variable.uses if (kind := use.type.element or use.type).bits >= 32]
        scope = self.run.scopes[after.span.path] if after.span else None
        cuda = spell_library(scope, ["numba.cuda"], after.span) if scope else None
        if not kinds or not cuda:
            raise RefusedError(f"`{variable.name}` cannot be added atomically")
        lines = [f"{'    ' * axis}for at{axis} in range({extent}):" for axis, extent in enumerate(variable.shape)]
        element = f"[{', '.join(f'at{axis}' for axis in range(len(lines)))}]" if lines else ""
        value = variable.name + element if real else f"{cuda}.threadIdx.x"
        lines.append(f'{"    " * len(lines)}{cuda}.atomic.add({cuda}.shared.array(1, "{kinds[-1]}"), 0, {value})')
        return required(spelling.line_after(after, line) for line in lines)

    def reshape(self, launch: Launch, block: tuple[int, ...], axis: int) -> list[Edit]:
        return spelling.reshape(launch, block, axis, python=True)

    def opt_in(self, launch: Launch) -> list[Edit]:
        raise RefusedError("numba has no public way to opt in")

    def retype_array(self, _parameter: Variable, origins: Collection[Span], kind: Type) -> list[Edit]:
        return [retype_array(self.run.scopes[made.path], made, str(kind)) for made in origins]
