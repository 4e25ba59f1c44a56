"""A `cupyx.jit` kernel as the shared tree, and the edits that can be spelt in it."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

from kernelsight.frontends.api import Capabilities, Naming, RefusedError, required
from kernelsight.frontends.cupy.jit_slice import JitSlice, jit_function
from kernelsight.frontends.numba.casts import Casts
from kernelsight.frontends.python_names import spell_library
from kernelsight.frontends.spelling import line_after
from kernelsight.launches.python import arrays
from kernelsight.launches.python.values import Function as HostFunction
from kernelsight.launches.python.values import describe, library_name
from kernelsight.model.text import Edit, Span
from kernelsight.model.tree import FLOAT32, UNKNOWN, Function, Node, Type, Variable
from kernelsight.syntax.python.lowering import Definition, Program


def lower(kernel: HostFunction, cut: JitSlice, types: Mapping[Span, tuple[str, ...]]) -> Function:
    constants: dict[tuple[str, int], Variable] = {}

    def meaning(user: ast.FunctionDef, name: str) -> str | Variable | Definition | None:
        value = cut.references.get((user, name))
        if (function := jit_function(value)) and isinstance(function.node, ast.FunctionDef):
            return function.scope.source, function.node
        if describe(value) is None:
            return library_name(value) or None
        number = value if isinstance(value, int | float) else arrays.as_int(value)
        return constants.setdefault((name, id(value)), Variable(name, "global", value=number))

    assert isinstance(kernel.node, ast.FunctionDef)
    return Program(types, meaning).function(kernel.scope.source, kernel.node)


@dataclass(frozen=True)
class JitDialect:
    """The proofs behind edits of integers know numba's arithmetic and that of C++, so only floats are edited."""

    kernel: HostFunction
    cut: JitSlice
    language: Literal["python"] = "python"
    capabilities = Capabilities()

    def arithmetic(self, op: str, a: Type, b: Type) -> Type:
        return a if a == b and a.integer and op != "/" else UNKNOWN

    def spell(self, kind: Type) -> str:
        return str(kind)

    def narrow_floats(self, starters: Sequence[Node], like: Node | None, named: Sequence[Naming] = ()) -> list[Edit]:
        casts = Casts(self.cut.run, self.kernel.scope, ("cupy", "numpy"))
        return casts.edits([(node, FLOAT32) for node in starters], named)

    def keep_alive(self, variable: Variable, after: Node, real: bool) -> list[Edit]:
        """An atomic on shared memory is kept, and needs no new argument."""
        kind, scope = variable.uses[-1].type, self.kernel.scope
        jit = spell_library(scope, ["cupyx.jit"])
        dtype = spell_library(scope, [f"cupy.{kind}", f"numpy.{kind}"], after.span)
        if not jit or not dtype or kind.element or kind.bits < 32:
            raise RefusedError(f"`{variable.name}` cannot be added atomically")
        value = variable.name if real else f"{dtype}({jit}.threadIdx.x)"
        return required([line_after(after, f"{jit}.atomic_add({jit}.shared_memory({dtype}, 1), 0, {value})")])

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise RefusedError("that edit is not made in `cupyx.jit` kernels")

    cast = retype = runtime_parameter = reshape = opt_in = _refuse
