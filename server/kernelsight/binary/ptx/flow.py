"""The shape of a control-flow graph: its loops, an order to run it in, and its dominators. Nodes are numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Graph: TypeAlias = Mapping[int, Sequence[int]] | Sequence[Sequence[int]]
"""The successors of each node."""


class Loop(NamedTuple):
    header: int
    body: list[int | Loop]
    """Without the header."""


def reverse_postorder(graph: Graph, entry: int) -> list[int]:
    """The nodes that the entry reaches. Of a node's successors, the first comes first where it can."""
    order, seen = [], {entry}
    stack = [(entry, reversed(graph[entry]))]
    while stack:
        following = next((each for each in stack[-1][1] if each not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, reversed(graph[following])))
    return order[::-1]


def predecessors(graph: Graph, nodes: Sequence[int]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {node: [] for node in nodes}
    for node in nodes:
        for successor in graph[node]:
            found[successor].append(node)
    return found


def _components(nodes: list[int], before: Mapping[int, list[int]]) -> Iterator[list[int]]:
    """The strongly connected ones, by Kosaraju's method. `nodes` and each result are in reverse postorder."""
    rank = {node: at for at, node in enumerate(nodes)}
    left = set(nodes)
    for node in nodes:
        if node in left:
            left.remove(node)
            component = [node]
            for member in component:
                fresh = left.intersection(before[member])
                left -= fresh
                component += fresh
            yield sorted(component, key=rank.__getitem__)


def nested_order(graph: Graph, entry: int) -> list[int | Loop]:
    """An order in which each loop stands together, and only an edge to a loop's header goes backwards."""
    nodes = reverse_postorder(graph, entry)
    before = predecessors(graph, nodes)

    def arrange(part: list[int]) -> list[int | Loop]:
        found: list[int | Loop] = []
        for first, *rest in _components(part, before):
            found.append(Loop(first, arrange(rest)) if rest or first in graph[first] else first)
        return found

    return arrange(nodes)


def dominators(graph: Graph, entry: int) -> dict[int, int]:
    """The immediate dominator of each node that the entry reaches, by the method of Cooper, Harvey and Kennedy."""
    nodes = reverse_postorder(graph, entry)
    before, rank = predecessors(graph, nodes), {node: at for at, node in enumerate(nodes)}
    found, changed = {entry: entry}, True

    def common(a: int, b: int) -> int:
        while a != b:
            a, b = (found[a], b) if rank[a] > rank[b] else (a, found[b])
        return a

    while changed:
        changed = False
        for node in nodes[1:]:
            best, *others = (each for each in before[node] if each in found)
            for other in others:
                best = common(best, other)
            changed |= found.get(node) != best
            found[node] = best
    return found
