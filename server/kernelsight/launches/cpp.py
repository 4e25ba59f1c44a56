"""What C++ host code says at `kernel<<<...>>>(...)`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import NamedTuple

from kernelsight.launches import cpp_arguments
from kernelsight.launches.cpp_conditions import Paths, Reach, is_caught, tested_value
from kernelsight.launches.cpp_opt_ins import opts_in
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.text import Span
from kernelsight.model.tree import Node, Variable
from kernelsight.syntax import flow
from kernelsight.syntax.cpp import types
from kernelsight.syntax.cpp.declarations import Declarations, Declared
from kernelsight.syntax.cpp.lowering import Lowering
from kernelsight.syntax.cpp.macros import Expanded
from kernelsight.syntax.cpp.names import Resolver
from kernelsight.syntax.cpp.text import LAUNCH, words

Number = int | float | None
Bound = Mapping[Variable, Number]

CALLER_LEVELS = 6
MAX_DEPTH = 24
_AXES = ("x", "y", "z")
_ROUNDINGS = {"ceil": math.ceil, "ceilf": math.ceil, "floor": math.floor, "floorf": math.floor}
_ALLOCATORS = ("cudaMalloc", "cudaMallocManaged", "cudaMallocHost", "cudaMallocAsync", "cudaHostAlloc")
_BY_VALUE = re.compile(
    r"(?:cuda|cu[A-Z]|cublas|curand|mem|nvtx|__)\w*|\w*(?:alloc|printf|rand|assert)|dim3|min|max|ceilf?|floorf?|sqrtf?|pow"
    r"|log2?|abs|to_string|fill(?:_n)?|iota|\w*vector|make_\w+|\.(?:resize|reserve|assign|at|\w+_back|view|size)|[A-Z_]+"
)
"""Library functions that take no number by reference. A macro that assigns one is seen to."""


class LaunchSite(NamedTuple):
    node: Node
    launch: Launch


def _before(write: Node, use: Node) -> bool:
    """Whether a statement always runs before a use, in the same turn of any loop."""
    block = next((each for each in write.ancestors() if not (each.kind == "block" and each.op == ";")), None)
    plain = block is not None and (block.kind == "block" or block.op == "case_statement")
    return plain and write.end <= use.start and any(each is block for each in use.ancestors())


def _reaching(writes: list[Node], use: Node) -> Node | None:
    """The one assignment whose value a use sees."""
    if len(writes) == 1 and writes[0].unit is not use.unit:  # the use is in a macro's expansion
        return writes[0] if writes[0].op == "=" else None
    last = max((each for each in writes if each.end <= use.start), key=lambda each: each.end, default=None)
    if last is None or last.op != "=" or not _before(last, use):
        return None
    loops = [each for each in use.ancestors() if each.kind == "loop" and each not in last.ancestors()]
    return None if any(loop in each.ancestors() for loop in loops for each in writes) else last


def _lambda_of(node: Node) -> Node | None:
    return next((each for each in node.ancestors() if each.op == "lambda_expression"), None)


def _may_change_unseen(variable: Variable, declarations: Declarations) -> bool:
    """Whether more may write a variable than the assignments that are followed, in the order that they stand in."""
    if variable.qualifiers & {"const", "constexpr"}:
        return False
    writes = []
    for use in variable.uses:
        use = use.parent if use.parent and use.parent.kind == "member" else use
        parent = use.parent
        writes += [use] if flow.is_target(use) else []
        if parent and parent.kind == "call" and not parent.callee and not isinstance(parent, Expanded):
            seen = parent.op.lstrip(".") in declarations.functions and use.kind != "member"
            if (
                not seen
                and not _BY_VALUE.fullmatch(parent.op)
                and not (parent.op[:1] == "." and use is parent.children[0])
            ):
                return True
        if parent and parent.op == ">>" and use is parent.children[1] and not parent.children[0].type.integer:
            return True  # a stream
    if len(writes) < 2:
        return False
    jumps = any(each.op == "goto_statement" for each in list(writes[0].ancestors())[-1].walk())
    return jumps or "static" in variable.qualifiers or len(set(map(_lambda_of, variable.uses))) > 1


def _values(use: Node, more: Sequence[Node] = ()) -> list[Node]:
    """The expressions that a name may stand for; none where that is unknown. `more` are writes to a member."""
    variable = use.variable
    if variable is None or variable.escapes:
        return []
    if variable.role == "global":
        constant = variable.qualifiers & {"const", "constexpr"}
        return [flow.given(each, variable) for each in variable.sources if constant]
    writes = [*(each for each in variable.sources if flow.given(each, variable) is not each), *more]
    if not writes:
        return variable.sources
    last = _reaching(writes, use)
    return [last.children[1]] if last else []


def _one(values: Iterable[Number]) -> Number:
    found = set(values)
    return found.pop() if len(found) == 1 else None


def _called(node: Node, bound: Bound, depth: int) -> Number:
    parts = [known(child, depth, bound) for child in node.children]
    if node.callee:
        returns = node.callee.returns
        given = dict(zip(node.callee.parameters, parts, strict=False))
        unchanged = not any(flow.is_target(use) for each in given for use in each.uses)
        return known(returns[0], depth, given) if len(returns) == 1 and unchanged else None
    if node.op in _ROUNDINGS and len(parts) == 1 and parts[0] is not None and math.isfinite(parts[0]):
        return _ROUNDINGS[node.op](parts[0])
    return types.fold(node.op, *parts) if len(parts) == 2 else None


def _of_name(use: Node, variable: Variable, bound: Bound, depth: int) -> Number:
    if variable in bound:
        return bound[variable]
    value = _one(known(each, depth, bound) for each in _values(use))
    return tested_value(use) if value is None else value


def known(node: Node, depth: int = 0, bound: Bound | None = None) -> Number:
    """An expression's value at run time, where host code leaves it only one. `bound` holds a call's arguments."""
    bound, depth = bound or {}, depth + 1
    if node.value is not None or depth > MAX_DEPTH:
        return node.value
    if isinstance(node, Expanded):
        return known(node.expansion, depth, bound) if node.expansion else None
    value: Number = None
    if node.kind == "name" and node.variable:
        value = _of_name(node, node.variable, bound, depth)
    elif node.kind == "member" and node.op in _AXES and node.children[0].type.name == "dim3":
        value = _extent(node.children[0], node.op, depth)
    elif node.kind == "call":
        value = _called(node, bound, depth)
    elif node.kind in ("binary", "cast", "select"):
        parts = [known(child, depth, bound) for child in node.children]
        if node.kind == "select":
            value = _one(parts[1:]) if parts[0] is None else parts[1 if parts[0] else 2]
        else:
            value = parts[0] if node.kind == "cast" else types.fold(node.op, *parts)
    return types.convert(value, node.type)


def _extent(node: Node, axis: str, depth: int) -> Number:
    """One axis of a grid or a block: of a number, or of a `dim3` in any spelling."""
    if depth > MAX_DEPTH:
        return None
    if node.kind == "name" and node.variable and node.type.name == "dim3":
        members = [use.parent for use in node.variable.uses if use.parent and use.parent.op == axis]
        if any(each.parent and each.parent.op == "&" for each in members):
            return None
        writes = [each.parent for each in members if each.parent and flow.is_target(each)]
        if not writes and not node.variable.sources and node.variable.role == "local" and not node.variable.escapes:
            return 1
        return _one(
            known(each, depth) if each.parent in writes else _extent(each, axis, depth + 1)
            for each in _values(node, writes)
        )
    if node.kind == "cast" and node.type.name == "dim3":
        return _extent(node.children[0], axis, depth + 1)
    if node.kind == "list" or node.op == "dim3":
        if len(node.children) == 1:
            return _extent(node.children[0], axis, depth + 1)
        return known(node.children[_AXES.index(axis)], depth) if _AXES.index(axis) < len(node.children) else 1
    return known(node, depth) if axis == "x" else 1 if node.type.bits or known(node, depth) else None


def dimensions(node: Node) -> tuple[int, ...] | None:
    """Without trailing ones."""
    extents = [int(value) for axis in _AXES if (value := _extent(node, axis, 0)) and 1 <= value < math.inf]
    return tuple(extents[: 3 if extents[2] > 1 else 2 if extents[1] > 1 else 1]) if len(extents) == 3 else None


def _allocations(node: Node) -> list[Node]:
    """The sizes that a pointer is allocated with."""
    sizes = []
    for use in (use for each in flow.origins(node) if each.variable for use in each.variable.uses):
        call = next((above for above in use.ancestors() if above.kind == "call"), None)
        if (
            call
            and call.op in _ALLOCATORS
            and len(call.children) > 1
            and flow.root_variable(call.children[0]) is use.variable
        ):
            sizes.append(call.children[1])
    return sizes


def _allocated(node: Node) -> int | None:
    """The elements behind a pointer that is set by one allocation and nothing else."""
    origins = flow.origins(node)
    size, element = _one(map(known, _allocations(node))), node.type.element
    plain = all(each.kind in ("name", "cast") or each.text in ("NULL", "nullptr", "0") for each in origins)
    width = types.size_of(element) if element else None
    return int(size) // width if size and plain and width else None


def _argument(node: Node, is_proved: Callable[[Node], bool]) -> Argument:
    kind = node.type.element or node.type
    argument = Argument(node.span, kind.name or str(kind) if kind.bits and kind.kind != "array" else None)
    if node.type.kind == "array":
        proved = is_proved(node) and all(map(is_proved, _allocations(node)))
        return replace(argument, shape=(_allocated(node) if proved else None,), layout="C", library="unknown")
    value = known(node) if is_proved(node) else None
    cut = cpp_arguments.truncation(node, _values, known) if value is not None else None
    return replace(argument, shape=(), bounds=(value, value) if isinstance(value, int) else None, truncation=cut)


def _is_empty(node: Node | None, is_proved: Callable[[Node], bool]) -> bool:
    extents = (_extent(node, axis, 0) for axis in _AXES) if node else ()
    return any(each is not None and 0 <= each < 1 for each in extents) and node is not None and is_proved(node)


def _launch(node: Node, span: Span | None, is_proved: Callable[[Node], bool], memory: Sequence[str]) -> Launch:
    """`memory` has the host memory that each argument points into."""
    grid, block, shared = (*node.children[0].children, None, None, None)[:3]
    size = (known(shared) if is_proved(shared) else None) if shared else 0
    return Launch(
        span,
        tuple(
            replace(_argument(each, is_proved), host_memory=host)
            for each, host in zip(node.children[1:], memory, strict=True)
        ),
        dimensions(grid) if grid and is_proved(grid) else None,
        dimensions(block) if block and is_proved(block) else None,
        None if size is None else int(size),
        *(part.span if part else None for part in (grid, block, shared)),
        empty="grid" if _is_empty(grid, is_proved) else "block" if _is_empty(block, is_proved) else None,
    )


def _variables(node: Node) -> set[Variable]:
    """Those that an expression's value may come from."""
    pending, seen = [node], {node}
    for each in pending:
        sources = each.variable.sources if each.variable else []
        writes = (
            [use.parent.parent for use in each.variable.uses if use.parent]
            if each.type.name == "dim3" and each.variable
            else []
        )
        expansion = each.expansion if isinstance(each, Expanded) else None
        found = (*each.children, *sources, *(w for w in writes if w and w.kind == "assign"), expansion)
        fresh = [other for other in found if other and other not in seen and each.value is None]
        seen.update(fresh)
        pending += fresh
    return {each.variable for each in pending if each.variable and each.variable.type.kind != "array"}


class _Judge:
    """Says what is certain of each launch."""

    def __init__(self, resolver: Resolver) -> None:
        declarations = resolver.declarations
        self._paths = Paths(list(resolver.functions.values()), self._proved_value)
        self._changes = cache(partial(_may_change_unseen, declarations=declarations))
        self._opts_in = cache(partial(opts_in_within, declarations))
        marks = declarations.spellings("__global__", "__device__")
        self._on_device = {
            each.body for (declared, _), each in resolver.functions.items() if declared.qualifiers & marks
        }
        self._shares_memory = cache(partial(cpp_arguments.may_share_host_memory, declarations.units))

    def _host_memory(self, argument: Node, statement: Node) -> str:
        found = cpp_arguments.host_memory(argument, _values)
        return (
            found if found and self._on_device.isdisjoint(statement.ancestors()) and not self._shares_memory() else ""
        )

    def _is_proved(self, node: Node) -> bool:
        return not any(map(self._changes, _variables(node)))

    def _proved_value(self, node: Node, bound: Bound) -> Number:
        value = known(node, 0, bound)
        return value if value is None or self._is_proved(node) else None

    def launch(self, node: Node, macros: Sequence[Node]) -> Launch:
        """`macros` are the calls whose expansions it stands in, the outermost first."""
        span = (macros[0] if macros else node).span
        memory = [self._host_memory(each, macros[0] if macros else node) for each in node.children[1:]]
        launch = _launch(node, span, lambda _: True, memory)
        asked = (*(launch.grid or ()), *(launch.block or ()), launch.threads, launch.shared)
        sizes: set[Number] = {each for each in asked if each and each > 1}
        reach = reduce(Reach.__and__, (self._paths.reach(each, sizes) for each in (*macros, node)))
        if any(map(is_caught, (*macros, node))):
            reach &= Reach(False, frozenset({"caught"}))
        opted_in = launch.shared != 0 and self._opts_in(node.op)
        proof = _launch(node, span, self._is_proved, memory)
        launch, proof = (
            replace(e, certain=reach.certain, guards=reach.guards, opted_in=opted_in) for e in (launch, proof)
        )
        return launch.with_proof(proof)


def opts_in_within(declarations: Declarations, kernel: str, more: Sequence[str] = ()) -> bool:
    """Whether some texts, or those of other files, may opt a kernel in to large shared memory."""
    declared = {*declarations.functions, *declarations.function_macros}
    return opts_in(kernel, {each.name for each in declarations.kernels}, [*declarations.units, *more], declared)


def _text(function: Declared) -> str:
    return function.unit[function.node.start_byte : function.node.end_byte]


def _launches(root: Node, judge: _Judge, macros: Sequence[Node] = ()) -> Iterator[LaunchSite]:
    """One in a macro's expansion has the span of the macro's call, and none for its parts."""
    pending = [root]
    while pending:
        node = pending.pop()
        expansion = node.expansion if isinstance(node, Expanded) else None
        if expansion and (inner := list(_launches(expansion, judge, (*macros, node)))):
            yield from inner
            continue
        if node.kind == "launch":
            yield LaunchSite(node, judge.launch(node, macros))
        pending += reversed(node.children)


def _instantiate(resolver: Resolver, functions: Sequence[Declared]) -> None:
    """Lower those of the functions that explicit instantiations name, or whose classes they do."""
    for unit, written in resolver.declarations.instantiated:
        lowering, name = Lowering(resolver, unit), words(written.child_by_field_name("name"))
        listed = written.child_by_field_name("arguments")
        for function in functions:
            if function.name == name and listed:
                resolver.function(function, list(map(lowering.template_argument, listed.named_children)))
            elif function.owner[-1:] == (name,):
                resolver.function(function, (), lowering.type_of(words(written)))


def launch_sites(declarations: Declarations) -> list[LaunchSite]:
    """Every launch. One in a template or a helper is listed once for each way that it is instantiated."""
    defined = [each for overloads in declarations.functions.values() for each in overloads if each.body]
    words_of = {each: set(re.findall(r"\w+", _text(each))) for each in defined}
    macros = declarations.spellings(
        *(name for name in declarations.function_macros if LAUNCH.search("".join(declarations.bodies(name))))
    )
    levels = [[each for each in defined if LAUNCH.search(_text(each)) or macros & words_of[each]]]
    while levels[-1] and len(levels) <= CALLER_LEVELS:
        called = declarations.spellings(*(each.name for each in levels[-1]))
        seen = {each for level in levels for each in level}
        levels.append([each for each in defined if each not in seen and called & words_of[each]])
    resolver = Resolver(declarations)
    functions = [each for level in reversed(levels) for each in level]
    _instantiate(resolver, functions)
    for function in sorted(functions, key=lambda each: each.template is not None):
        if not any(declared == function for declared, _ in resolver.functions):
            resolver.function(function)
    judge = _Judge(resolver)
    return [site for function in resolver.functions.values() for site in _launches(function.body, judge)]
