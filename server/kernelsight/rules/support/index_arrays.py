"""Arrays of 64-bit integers that a kernel uses as subscripts, such as a sparse matrix's rows and columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelsight.frontends.api import RefusedError, Subject
from kernelsight.launches.ranges import Ranges
from kernelsight.model.findings import Proposal
from kernelsight.model.text import Edit
from kernelsight.model.tree import COMPARISONS, INT32, UINT32, Function, Node, Type, Variable
from kernelsight.rules.support import quote
from kernelsight.rules.support.conditions import Need, Prover, within
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.macros import Expanded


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


def _takes_the_type(node: Node, python: bool) -> bool:
    """Whether an expression that is computed from a load has the load's width: in numba's simulator, or in C++."""
    variable = node.variable
    if not python and node.kind == "name" and variable:
        return variable.type_node is None or variable.type_node.text == "auto"
    return node.type.integer and node.kind != "cast"


def _needs(loads: Sequence[Node], program: Function, kind: Type, python: bool) -> Iterator[Need]:
    """The loads have to fit, and so does all that is computed from them in their type."""
    for node in (
        each for load in loads for each in flow.consumers(load, program, lambda n: _takes_the_type(n, python))
    ):
        parent = node.parent
        assert parent
        compared = parent.kind == "binary" and parent.op in COMPARISONS and not python
        overloads = not python and (
            parent.kind in ("call", "jump", "other", "list") or (parent.kind, parent.op) == ("unary", "&")
        )
        if overloads or isinstance(parent, Expanded) or (parent.kind == "binary" and parent.op == "<<"):
            raise RefusedError(f"{quote(parent)} depends on the type")
        # Beside an unsigned value, C++ would take a negative one for a huge one.
        mixed = compared or (parent.kind == "binary" and not python)
        unsigned = mixed and any(each.type == UINT32 for each in parent.children)
        if node in loads or node.kind in ("binary", "unary") or unsigned:
            yield from within(node, kind, UINT32 if unsigned else kind)
        if python and parent.kind == "binary" and parent.op not in COMPARISONS and parent.type.integer:
            yield from (need for each in parent.children for need in within(each, kind))


def proposals(
    subject: Subject,
    program: Function,
    arrays: dict[Variable, list[Node]],
    ranges: Sequence[Ranges],
    asked: bool = False,
) -> Iterator[Proposal]:
    """Unless it is `asked` for, the contents of the arrays have to be certain."""
    if not (types := subject.can.array_types) or not (dialect := subject.dialect):
        return
    # Nothing writes the arrays once they are made, or `sole_origin` refuses them.
    prover, python = Prover(program, dialect, ranges, unwritten=arrays), dialect.language == "python"
    loads = [load for each in arrays.values() for load in each]
    natural = all(flow.subscripted(load) and prover.proved(Need(load, 0, upper=False)) for load in loads)
    # An unsigned subscript spares numba its check for a negative one.
    kind = UINT32 if (python and natural) or any(load.type.kind == "uint" for load in loads) else INT32
    title = f"Make {', '.join(each.name for each in arrays)} {kind} where made"

    def edits() -> list[Edit]:
        places, unfollowed = prover.uses
        if unfollowed or not places or (python and subject.kernel.signature_source != "launch"):
            raise RefusedError(unfollowed or "its types do not come from a launch that can be edited")
        origins = {each: [place.sole_origin(program.parameters.index(each)) for place in places] for each in arrays}
        return list(dict.fromkeys(edit for each in arrays for edit in types.retype_array(each, origins[each], kind)))

    try:
        made, terms = edits(), prover.settle(_needs(loads, program, kind, python))
    except RefusedError as refusal:
        yield Proposal(title, (), refusal=str(refusal))
        return
    yield prover.proposal(title, terms, lambda: made, f"{program.name} computes indices in 32 bits.", asked)
