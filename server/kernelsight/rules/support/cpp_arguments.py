"""The faults of a C++ launch's arguments that the compiler lets pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kernelsight.model.kernel import Argument, Launch, Related, Truncation
from kernelsight.model.tree import Function, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.types import name_of


def _is_dereferenced(parameter: Variable, program: Function) -> bool:
    bases = (
        node.children[0]
        for node in program.nodes()
        if node.kind == "index" or node.op.startswith("atomic")
        if node.children
    )
    return any(origin.variable is parameter for origin in flow.origins_of_any(bases))


def _truncation(argument: Argument, parameter: Variable) -> Truncation | None:
    wanted = parameter.type
    if argument.truncation or not argument.bounds or not wanted.integer or wanted.bits != 32:
        return argument.truncation
    too_large = argument.dtype in ("int64", "uint64") and argument.bounds[1] > wanted.largest
    return Truncation(argument.bounds[1], name_of(wanted) or "", None) if too_large else None


def faults(
    program: Function, launch: Launch, is_bits: Callable[[Variable], bool]
) -> Iterator[tuple[Argument, str, tuple[Related, ...]]]:
    """Each argument that is at fault, with the rest of a sentence that starts with it."""
    for argument, parameter in zip(launch.arguments or (), program.parameters, strict=False):
        if argument.host_memory and parameter.type.kind == "array" and _is_dereferenced(parameter, program):
            fault = (
                f"points into {argument.host_memory}, and the kernel reaches it through `{parameter.name}`. On most "
                "systems that is an illegal address: pass a copy from `cudaMalloc`, or use `cudaMallocManaged`."
            )
            yield argument, fault, ()
        elif (cut := _truncation(argument, parameter)) and parameter.uses and not is_bits(parameter):
            where = f"on its way to `{parameter.name}`" if cut.span else f"of `{parameter.name}`"
            verb = "comes from" if cut.span else "is"
            fault = f"{verb} {cut.value:,}, which does not fit the `{cut.kind}` {where}. Keep it in 64 bits throughout."
            yield argument, fault, (Related(cut.span, "it is cut to 32 bits here"),) if cut.span else ()
