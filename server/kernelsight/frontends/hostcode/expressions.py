"""An expression of host code that can be written again in another place."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode.modules import Modules
from kernelsight.frontends.python_names import is_primary
from kernelsight.launches.python.values import Module
from kernelsight.model.mapped import MappedText
from kernelsight.syntax.python.module import bounds, dotted_name, parse_expression
from kernelsight.syntax.python.scopes import Comprehension, Name, Scopes

_PURE = re.compile(
    r"builtins\.(?:len|int|float|bool|abs|min|max|round|pow|divmod)|math\.\w+"
    r"|(?:numpy|cupy)\.(?:u?int\d+|float\d+|sqrt|exp|log\d*|sin|cos|tan|ceil|floor|prod)"
)
_IMPURE = ast.Lambda | ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom | ast.JoinedStr | Comprehension


@dataclass(frozen=True)
class Library:
    name: str
    """Dotted."""


@dataclass(frozen=True)
class Expression:
    """It has no effects. Its names are kept as what they mean, so that each place can spell them in its own way."""

    parts: tuple[str | Name | Library, ...]
    attributes: frozenset[str] = frozenset()
    """Those of objects that it reads."""
    containers: frozenset[str] = frozenset()
    """The last names of what it takes an item or the length of."""
    indexed: frozenset[str] = frozenset()
    """Those of the containers whose items it reads, which any call that is given one can write."""

    @property
    def names(self) -> list[Name]:
        return [part for part in self.parts if isinstance(part, Name)]

    def __str__(self) -> str:
        return "".join(p if isinstance(p, str) else p.text if isinstance(p, Name) else p.name for p in self.parts)

    def substituted(self, other: Callable[[Name], Expression | None]) -> Expression:
        """`other` gives what stands in a name's place, or None to keep it."""
        result = replace(self, parts=())
        for part in self.parts:
            inner = (other(part) if isinstance(part, Name) else None) or Expression((part,))
            grouped = isinstance(part, Name) and len(self.parts) > 1 and not _is_atom(str(inner))
            renamed = {str(inner).rpartition(".")[2]} if isinstance(part, Name) else set()
            text = part.text if isinstance(part, Name) else ""
            result = Expression(
                result.parts + (("(", *inner.parts, ")") if grouped else inner.parts),
                result.attributes | inner.attributes,
                result.containers | inner.containers | (renamed if text in self.containers else set()),
                result.indexed | inner.indexed | (renamed if text in self.indexed else set()),
            )
        return result


def _is_atom(text: str) -> bool:
    return is_primary(text) or re.fullmatch(r"[\d.]+", text) is not None


def last_name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.attr if isinstance(node, ast.Attribute) else dotted_name(node)


def _named(modules: Modules, file: Scopes, node: ast.AST, at: ast.AST) -> Iterator[tuple[ast.AST, Name | Library]]:
    """The longest parts that are variables or a library's names. An imported variable is the importer's own copy."""
    meaning = modules.meaning(file, node, at)
    own = file.lookup(node.id, at) if isinstance(node, ast.Name) else None
    if isinstance(meaning, str):
        yield node, Library(meaning)
    elif isinstance(meaning, Name):
        yield node, own or meaning
    elif isinstance(meaning, Module):
        raise RefusedError(f"`{dotted_name(node)}` does not have it")
    else:
        for child in ast.iter_child_nodes(node):
            yield from _named(modules, file, child, at)


def read(modules: Modules, file: Scopes, text: str, at: ast.AST) -> Expression:
    """`text` as it is meant where the node `at` stands. Refuses what may give another value the next time."""
    written = MappedText(f"({text.strip()})")
    try:
        root = parse_expression(written)
    except (SyntaxError, ValueError):
        raise RefusedError(f"`{text}` is not a plain expression") from None
    nodes = list(ast.walk(root))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    if any(isinstance(node, _IMPURE) for node in nodes) or not all(
        _PURE.fullmatch(modules.library_name(file, call.func, at)) for call in calls
    ):
        raise RefusedError(f"`{' '.join(text.split())}` may give another value the next time")
    parts: list[str | Name | Library] = []
    done = 1
    for node, name in sorted(_named(modules, file, root, at), key=lambda each: bounds(written.lines, each[0])):
        start, end = bounds(written.lines, node)
        parts += [written[done:start], name]
        done = end
    items = [node for node in nodes if isinstance(node, ast.Subscript) and last_name(node) not in ("shape", "argv")]
    sized = [each for call in calls if dotted_name(call.func) == "len" for each in call.args]
    return Expression(
        tuple(filter(None, [*parts, written[done:-1]])),
        frozenset(n.attr for n in nodes if isinstance(n, ast.Attribute) and modules.meaning(file, n, at) is None),
        frozenset(map(last_name, [*items, *sized])),
        frozenset(map(last_name, items)),
    )


def of_node(modules: Modules, file: Scopes, node: ast.expr) -> Expression:
    return read(modules, file, file.span(node).text, node)
