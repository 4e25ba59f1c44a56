"""What each name of a Python file is bound by, and which bindings a read can see, on any path through the file."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kernelsight.model.recent import recent
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import parse, span_of

Def = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_BIND_ANYTHING = frozenset({"*", "globals", "exec", "vars", "builtins", "__globals__", "__dict__"})
_Loop = ast.For | ast.AsyncFor | ast.While


@dataclass(frozen=True)
class Name:
    """One variable: a name in the module, function, class or comprehension that owns it."""

    file: Scopes
    scope: ast.AST
    text: str

    @property
    def bindings(self) -> list[ast.AST]:
        """Targets, parameters, definitions and the aliases of imports."""
        return self.file.bindings.get((self.scope, self.text), [])

    @property
    def is_global(self) -> bool:
        return self.scope is self.file.tree

    @property
    def reads(self) -> list[ast.Name]:
        """With the targets of `+=` and its like."""
        return [node for node in self.file.reads.get(self.text, ()) if self.file.lookup(self.text, node) == self]

    @property
    def assigned(self) -> ast.expr | None:
        """Its value, if one plain assignment is all that binds it."""
        return self.file.assigned(self.bindings[0]) if len(self.bindings) == 1 else None


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    named = isinstance(node, Def | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar)
    return getattr(node, "name", None) if named else None


class Scopes:
    """One file."""

    def __init__(self, source: Source) -> None:
        """Raises PythonSyntaxError."""
        self.source, self.tree = source, parse(source)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        self.reads: dict[str, list[ast.Name]] = defaultdict(list)
        self._shared: dict[tuple[ast.AST, str], ast.AST] = {}
        for node in self.nodes:
            if isinstance(node, ast.Global | ast.Nonlocal):
                self._shared |= {(self.scope_of(node), name): node for name in node.names}
        for node in self.nodes:  # breadth first, so an outer function's names are there before a `nonlocal` needs them
            self._note(node)

    def _note(self, node: ast.AST) -> None:
        parent = self.parents.get(node)
        if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign)):
            self.reads[node.id].append(node)
        if (name := _bound_name(node)) is None or (isinstance(parent, ast.AnnAssign) and parent.value is None):
            return
        scope = self.activation_of(node) if isinstance(parent, ast.NamedExpr) else self.scope_of(node)
        if (scope, name) in self._shared:
            owner = self.lookup(name, node)
            scope = owner.scope if owner else self.tree
        self.bindings[scope, name].append(node)

    def span(self, node: ast.AST) -> Span:
        return span_of(self.source, node)

    def where(self, node: ast.AST) -> str:
        return f"line {self.source.shown_line(getattr(node, 'lineno', 1) - 1)} of {self.source.path.name}"

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope_of(self, node: ast.AST) -> ast.AST:
        """The scope in which a node is evaluated. A decorator and a default belong to the one around the function."""
        path = [node]
        for parent in self.ancestors(node):
            if isinstance(parent, Def | ast.ClassDef) and (path[-1] in parent.body or isinstance(node, ast.arg)):
                return parent
            if isinstance(parent, ast.Lambda) and (path[-1] is parent.body or isinstance(node, ast.arg)):
                return parent
            if isinstance(parent, Comprehension) and parent.generators[0].iter not in path:
                return parent
            path.append(parent)
        return self.tree

    def activation_of(self, node: ast.AST) -> ast.AST:
        """The scope whose statements run a node: a comprehension runs where it stands."""
        scope = self.scope_of(node)
        return self.activation_of(scope) if isinstance(scope, Comprehension) else scope

    def scopes_around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Those whose names a node can see, from the innermost."""
        scope = self.scope_of(node)
        yield scope
        while scope is not self.tree:
            scope = self.scope_of(scope)
            if not isinstance(scope, ast.ClassDef):
                yield scope

    def lookup(self, name: str, at: ast.AST) -> Name | None:
        """None for a builtin, and for what `import *` gives."""
        for scope in self.scopes_around(at):
            if isinstance(self._shared.get((scope, name)), ast.Global):
                scope = self.tree
            if (scope, name) in self.bindings:
                return Name(self, scope, name)
        return None

    def visible(self, at: ast.AST) -> list[Name]:
        around = list(self.scopes_around(at))
        names = (Name(self, scope, text) for scope, text in self.bindings if scope in around)
        return [name for name in names if self.lookup(name.text, at) == name]

    def assigned(self, binding: ast.AST) -> ast.expr | None:
        parent = self.parents[binding]
        return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) else None

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def block_of(self, node: ast.AST) -> list[ast.stmt]:
        """The statements that run whenever this node does. Those of a `with` are part of the block around it."""
        statement = self.statement_of(node)
        parent = self.parents[statement]
        if isinstance(parent, ast.With):
            return self.block_of(parent)
        return next(part for _, part in ast.iter_fields(parent) if isinstance(part, list) and statement in part)

    def loops_around(self, node: ast.AST) -> set[ast.AST]:
        scope, loops = self.activation_of(node), set[ast.AST]()
        for parent in self.ancestors(node):
            if parent is scope:
                break
            if isinstance(parent, _Loop | Comprehension):
                loops.add(parent)
        return loops

    def moment(self, node: ast.AST) -> tuple[int, int]:
        """Orders the nodes of one scope as they run: a target is bound once its value has been worked out."""
        if isinstance(getattr(node, "ctx", None), ast.Store):
            binder = next(each for each in self.ancestors(node) if not isinstance(each, ast.Tuple | ast.List))
            if isinstance(binder, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
                return binder.end_lineno or 0, binder.end_col_offset or 0
        return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)

    def precedes(self, first: ast.AST, second: ast.AST) -> bool:
        return self.moment(first) < self.moment(second)

    def dominates(self, first: ast.AST, second: ast.AST) -> bool:
        """Whether one node has run before another of its scope does, in the same trip of any loop around both."""
        if isinstance(first, ast.arg):
            return True
        statement, around = self.statement_of(first), [second, *self.ancestors(second)]
        if isinstance(statement, _Loop):
            return any(each in statement.body for each in around)
        return self.precedes(first, second) and any(each in self.block_of(first) for each in around)

    def reaching(self, name: Name, read: ast.AST) -> list[ast.AST]:
        """The bindings whose value a read may see."""
        own = [each for each in name.bindings if self.activation_of(each) is name.scope]
        if self.activation_of(read) is not name.scope:
            return name.bindings
        last = max((each for each in own if self.dominates(each, read)), key=self.moment, default=None)
        carrying = self.loops_around(read) - (self.loops_around(last) if last else set())

        def reaches(binding: ast.AST) -> bool:
            straight = self.precedes(binding, read) and not (last and self.precedes(binding, last))
            return binding not in own or straight or not carrying.isdisjoint(self.loops_around(binding))

        return list(filter(reaches, name.bindings))

    def reaching_the_end(self, name: Name) -> list[ast.AST]:
        """The bindings of a module's variable whose value an importer may see."""
        own = [each for each in name.bindings if self.activation_of(each) is self.tree]
        last = max((each for each in own if self.block_of(each) is self.tree.body), key=self.moment, default=None)
        return [each for each in name.bindings if each not in own or not (last and self.precedes(each, last))]


@recent(32)
def scopes_of(source: Source) -> Scopes:
    """Raises PythonSyntaxError."""
    return Scopes(source)


def is_undefined(name: Span) -> bool:
    """Whether nothing could give the name at some place a value: no binding, `import *`, `globals()` or `exec`."""
    file = scopes_of(name.source)
    read = next((each for each in file.reads.get(name.text, ()) if file.span(each) == name), None)
    if read is None or file.lookup(read.id, read) or hasattr(builtins, read.id) or read.id.startswith("__"):
        return False
    words = (getattr(each, "id", getattr(each, "attr", getattr(each, "name", None))) for each in file.nodes)
    return _BIND_ANYTHING.isdisjoint(words)
