"""Arrays of 64-bit integers that a kernel uses as subscripts, such as a sparse matrix's rows and columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from kernelsight.frontends.api import ArrayTypes, RefusedError, Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import INT32, UINT32, Function, Node, Type, Variable
from kernelsight.rules.support import propose
from kernelsight.syntax import flow


def find(program: Function, ranges: Sequence[Ranges]) -> dict[Variable, list[Node]]:
    """The loads of each such parameter. One that is written, or whose known values need 64 bits, is left out."""
    found = {}
    for parameter in program.parameters:
        loads = [
            use.parent
            for use in parameter.uses
            if use.parent and use.parent.kind == "index" and use.parent.children[0] is use
        ]
        others = [
            use for use in parameter.uses if use.parent not in loads and not (use.parent and flow.is_shape(use.parent))
        ]
        if (
            not (parameter.type.element and parameter.type.element.wide)
            or not loads
            or others
            or any(map(flow.is_target, loads))
        ):
            continue
        reached = [flow.consumers(load, program) for load in loads]
        arrays = [[array for node in nodes if (array := flow.subscripted(node))] for nodes in reached]
        hashed = any(node.kind == "binary" and node.op in ("%", "&", "^", ">>") for nodes in reached for node in nodes)
        sizes = [
            given.size or 0 for each in ranges for group in arrays for array in group if (given := each.argument(array))
        ]
        if (
            all(arrays)
            and not hashed
            and max([*sizes, *(each(load).reach for each in ranges for load in loads)]) <= INT32.largest
        ):
            found[parameter] = loads
    return found


def _retype(subject: Subject, types: ArrayTypes, arrays: Mapping[int, Variable], kind: Type) -> list[Edit]:
    launches, edits = subject.kernel.launches, []
    if not launches or (subject.kernel.passing in ("numba", "unknown") and subject.kernel.signature_source != "launch"):
        raise RefusedError("its types do not come from a launch that can be edited")
    for at, parameter in arrays.items():
        origins = {launch.arguments[at].origin if launch.arguments else None for launch in launches}
        if None in origins:
            raise RefusedError(f"it is not known where `{parameter.name}` gets its dtype")
        edits += types.retype_array(parameter, [each for each in origins if each], kind)
    return list(dict.fromkeys(edits))


def proposals(
    subject: Subject, program: Function, arrays: dict[Variable, list[Node]], ranges: Sequence[Ranges]
) -> Iterator[Proposal]:
    if not (types := subject.can.array_types):
        return
    loads = [load for each in arrays.values() for load in each]
    unsigned = all(flow.subscripted(load) and all(each(load).low >= 0 for each in ranges) for load in loads)
    positions = {program.parameters.index(each): each for each in arrays}
    for kind in (INT32, UINT32)[: 1 + unsigned]:
        yield propose(
            f"Make {', '.join(each.name for each in arrays)} {kind} where made",
            partial(_retype, subject, types, positions, kind),
            assumes=f"needs every value < 2^{kind.largest.bit_length()}",
            contest="index arrays",
        )
