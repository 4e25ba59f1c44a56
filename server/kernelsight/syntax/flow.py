"""How values flow through the shared tree: what an expression is made from, where it goes, and what guards it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from kernelsight.model.tree import COMPARISONS, Function, Node, Variable

NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def is_target(node: Node) -> bool:
    return node.parent is not None and node.parent.kind == "assign" and node.parent.children[0] is node


def given(source: Node, variable: Variable) -> Node:
    """The expression in one of a variable's sources."""
    return source.children[1] if source.kind == "assign" and source.children[0].variable is variable else source


def is_shape(node: Node) -> bool:
    """`a.size`, `a.shape`, `a.shape[0]` or `len(a)`."""
    if node.kind == "index":
        return is_shape(node.children[0])
    if node.kind == "name" and node.variable and len(node.variable.sources) == 1 and node.type.kind == "tuple":
        return is_shape(given(node.variable.sources[0], node.variable))
    return (node.kind == "member" and node.op in ("size", "shape", "ndim")) or (
        node.kind == "call" and node.op == "len"
    )


def inputs(node: Node) -> list[Node]:
    """What an expression's value is computed from. A load from memory has none."""
    if node.kind == "name":
        return [given(source, node.variable) for source in node.variable.sources] if node.variable else []
    if node.kind == "call" and node.callee:
        return node.callee.returns
    if is_shape(node) or node.kind == "member" or (node.kind == "index" and node.children[0].type.kind != "tuple"):
        return []
    return (
        node.children[1:]
        if node.kind in ("select", "assign")
        else node.children[:1]
        if node.kind == "index"
        else node.children
    )


def _closure(starts: Iterable[Node], step: Callable[[Node], list[Node]]) -> list[Node]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        fresh = [each for each in dict.fromkeys(step(node)) if each not in seen]
        seen.update(fresh)
        found += fresh
    return found


def origins(node: Node) -> list[Node]:
    """An expression, and everything that its value is computed from, through variables and calls."""
    return _closure([node], inputs)


def origins_of_any(nodes: Iterable[Node]) -> list[Node]:
    return _closure(nodes, inputs)


def innermost_first(nodes: Iterable[Node]) -> list[Node]:
    """In the order in which they are computed, so that no recursion from one goes deep."""
    return sorted(nodes, key=lambda node: (node.end, -node.start))


def consumers(node: Node, program: Function, through: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """An expression, and every expression whose value is computed from it by way of those that `through` accepts."""

    def step(each: Node) -> list[Node]:
        parent = each.parent
        if parent is None:
            return []
        if parent.kind == "assign":
            variable = parent.children[0].variable
            return [use for use in variable.uses if not is_target(use) or use.parent.op != "="] if variable else []  # type: ignore[union-attr]
        if parent.kind == "call" and parent.callee:
            return [use for p in parent.callee.parameters if each in p.sources for use in p.uses]
        if parent.kind == "jump":
            root = list(parent.ancestors())[-1]
            return [call for function in program.reached() if function.body is root for call in function.calls]
        return [parent] if each in inputs(parent) and parent.kind not in ("block", "if", "loop") else []

    return _closure([node], lambda each: list(filter(through, step(each))))


def subscripted(node: Node) -> Node | None:
    """The array or pointer that an expression is a subscript of, or an offset from."""
    parent = node.parent
    if parent and parent.kind == "list" and parent.parent and ".atomic." in parent.parent.op:
        node, parent = parent, parent.parent
    if parent is None or parent.children[0] is node:
        pointer = parent and parent.kind == "binary" and parent.children[1].type.kind == "array"
        return parent.children[1] if parent and pointer else None
    base = parent.children[0]
    if parent.kind == "index" or (parent.kind == "call" and ".atomic." in parent.op and parent.children[1] is node):
        return base
    return base if parent.kind in ("binary", "assign") and base.type.kind == "array" and node.type.integer else None


def root_variable(node: Node) -> Variable | None:
    """`a` in `a[i].x`, `&a[i]` and `*(a + i)`."""
    while node.kind in ("index", "member", "unary", "cast", "binary"):
        node = node.children[node.kind == "binary" and node.children[1].type.kind == "array"]
    return node.variable


def is_only_read(structure: Variable) -> bool:
    """Whether nothing is done with a variable but to read its fields."""
    for node in structure.uses:
        whole = node
        while node.parent and node.parent.kind == "member":
            node = node.parent
        taken = node.parent is not None and node.parent.kind == "unary" and node.parent.op == "&"
        if "const" not in structure.qualifiers and (node is whole or taken or is_target(node) or not node.type.bits):
            return False
    return not structure.escapes


def _facts(test: Node, holds: bool) -> Iterator[tuple[Node, str, Node]]:
    if test.kind == "unary" and test.op == "!":
        yield from _facts(test.children[0], not holds)
    elif test.kind == "binary" and test.op == ("&&" if holds else "||"):
        for child in test.children:
            yield from _facts(child, holds)
    elif test.kind == "binary" and test.op in COMPARISONS:
        (a, b), op = test.children, test.op if holds else NEGATED[test.op]
        yield from ((a, op, b), (b, MIRRORED[op], a))


def _leaves(node: Node) -> bool:
    return node.kind == "jump" or (node.kind == "block" and bool(node.children) and _leaves(node.children[-1]))


def conditions(node: Node) -> Iterator[tuple[Node, str, Node]]:
    """The comparisons `a op b` that held on the way to a node, each from both sides."""
    for parent in node.ancestors():
        at = parent.children.index(node)
        if parent.kind in ("if", "select") and at:
            yield from _facts(parent.children[0], at == 1)
        elif parent.kind == "loop" and at >= 2 and parent.op != "do":
            yield from _facts(parent.children[1], True)
        elif parent.kind == "binary" and parent.op in ("&&", "||") and at:
            yield from _facts(parent.children[0], parent.op == "&&")
        elif parent.kind == "block":
            for earlier in parent.children[:at]:
                if earlier.kind == "if" and _leaves(earlier.children[1]):
                    yield from _facts(earlier.children[0], False)
        node = parent


def guards(use: Node) -> Iterator[tuple[str, Node]]:
    """The comparisons `variable op bound` that still hold where a variable is read."""
    variable = use.variable
    if variable is None or variable.escapes:
        return
    loops = [each for each in use.ancestors() if each.kind == "loop"]
    for tested, op, bound in conditions(use):
        if tested.variable is not variable:
            continue
        # A write spoils the fact if it stands between the two, or in a loop that holds the use but not the test.
        spoiling = [loop for loop in loops if loop not in tested.ancestors()]
        writes = [s for s in variable.sources if s.kind == "assign" and not (s.parent and s.parent.kind == "loop")]
        if not any(tested.start < write.end <= use.start for write in writes) and not any(
            loop in source.ancestors() for loop in spoiling for source in variable.sources
        ):
            yield op, bound


def loop_counter(loop: Node) -> Variable | None:
    step = next((node for node in loop.children[2].walk() if node.kind == "assign"), None)
    return step.children[0].variable if step else None


def loop_bound(loop: Node) -> Node | None:
    """What a counted loop's counter is compared with."""
    counter = loop_counter(loop)
    return next((b for a, _, b in _facts(loop.children[1], True) if counter and a.variable is counter), None)


def trip_count(loop: Node) -> int | None:
    """Of a loop whose start, bound and step are compile-time constants."""
    start, step = (next((n for n in loop.children[at].walk() if n.kind == "assign"), None) for at in (0, 2))
    fact = next(((op, b) for a, op, b in _facts(loop.children[1], True) if a.variable is loop_counter(loop)), None)
    if not start or not step or not fact or step.op not in ("+=", "-="):
        return None
    first, stop, stride = start.children[1].value, fact[1].value, step.children[1].value
    if not (isinstance(first, int) and isinstance(stop, int) and isinstance(stride, int)) or not stride:
        return None
    stride = stride if step.op == "+=" else -stride
    return max(0, -((first - stop - {"<=": 1, ">=": -1}.get(fact[0], 0)) // stride))


def in_loop_header(node: Node) -> bool:
    """Whether a node is part of the start, condition or step of the nearest loop around it."""
    for parent in node.ancestors():
        if parent.kind == "loop":
            return node is not parent.children[3]
        node = parent
    return False


def is_counter(node: Node) -> bool:
    return node.variable is not None and any(map(in_loop_header, node.variable.sources))


def inlined_copies(program: Function) -> dict[Function, int]:
    """How often each function would stand in the kernel if every call were inlined."""
    functions = program.reached()
    callers = {call: function for function in functions for call in function.body.walk() if call.callee}
    copies = {program: 1}

    def count(function: Function) -> int:
        if function not in copies:
            copies[function] = 0  # recursion is not inlined
            copies[function] = sum(count(callers[call]) for call in function.calls if call in callers)
        return copies[function]

    return {function: count(function) for function in functions}
