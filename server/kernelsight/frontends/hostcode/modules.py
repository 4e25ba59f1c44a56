"""The Python files of a project, and what their imports lead to."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.api import RefusedError
from kernelsight.launches.python.project import Project, is_library
from kernelsight.launches.python.values import Module
from kernelsight.model.snapshot import Snapshot, own_folders, project_root
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import PythonSyntaxError, as_python, dotted_name
from kernelsight.syntax.python.scopes import Name, Scopes, scopes_of

Meaning = Name | Module | str
"""A variable that no import binds, one of the user's modules, or a library's dotted name."""

MAX_HOPS = 16
MAX_IMPORTERS = 200
"""From so many on, every file is taken to be one."""
_LOADERS = ("import_module", "__import__", "module_from_spec", "load_module")


class Written(NamedTuple):
    file: Scopes
    node: ast.expr


def uneditable(file: Scopes, node: ast.AST, what: str) -> RefusedError:
    return RefusedError(f"{file.where(node)} uses {what} in a way that cannot be edited")


class Modules:
    def __init__(self, snapshot: Snapshot, home: Path) -> None:
        """`home` is any file of the project. No other notebook is read."""
        self.snapshot, self._home = snapshot, home
        self._files: dict[Path, Scopes] = {}
        self._importing: dict[Path, set[Path]] = {}
        self._projects: dict[Path, Project] = {}

    @cached_property
    def _paths(self) -> list[Path]:
        """With no mark of a project: all that is under the folder above the file's package, and beside that folder."""
        if root := project_root(self._home):
            return list(self.snapshot.files(root))
        own, files = list(own_folders(self._home)), self.snapshot.files
        packages = [folder for folder in own if self.snapshot.peek(folder / "__init__.py")]
        top = packages[-1].parent if packages else self._home.parent
        found = [*files(top, deep=top in own), *(files(packages[-1]) if packages else ())]
        found += files(top.parent, deep=False) if top.parent in own else ()
        return list(dict.fromkeys(found))

    def file(self, source: Source) -> Scopes:
        if source.path not in self._files:
            try:
                self._files[source.path] = scopes_of(source)
            except PythonSyntaxError:
                raise RefusedError(f"{source.path.name} may use it, and has a syntax error") from None
        return self._files[source.path]

    def sources_holding(self, words: Iterable[str], suffix: str = ".py") -> list[Source]:
        paths = self.snapshot.holding((path for path in self._paths if path.suffix == suffix), words)
        return list(filter(None, map(self.snapshot.read, paths)))

    def _importers(self, own: Scopes) -> set[Path]:
        """The files that may import one, through others too: each names the module of another."""
        if own.source.path not in self._importing:
            paths = [path for path in self._paths if path.suffix == ".py" or path == self._home]
            found, fresh = set[Path](), {own.source.path}
            while fresh and len(found) < MAX_IMPORTERS:
                found |= fresh
                packages = {path.parent for path in fresh if path.name == "__init__.py"}  # as `from . import` names it
                fresh = {path for path in paths if not packages.isdisjoint(path.parents)}
                fresh = {
                    *fresh,
                    *self.snapshot.holding(paths, {module_at(path).location.name for path in found}),
                } - found
            self._importing[own.source.path] = set(paths) if fresh else found
        return self._importing[own.source.path]

    def holding(self, words: Iterable[str], own: Scopes) -> list[Scopes]:
        """A file, and those of its importers that hold one of some words."""
        paths = self.snapshot.holding(sorted(self._importers(own) - {own.source.path}), words)
        return [own, *map(self.file, filter(None, map(self.snapshot.read, paths)))]

    def matching(self, word: str, pattern: str) -> list[Scopes]:
        """The files anywhere in the project that hold a word and match a pattern. One that cannot run is left out."""
        peeked = map(self.snapshot.peek, self.snapshot.holding((p for p in self._paths if p.suffix == ".py"), [word]))
        found = []
        for source in (self.snapshot.read(each.path) for each in peeked if each and re.search(pattern, each.text)):
            with contextlib.suppress(RefusedError):
                found += [self.file(source)] if source else []
        return found

    def _project(self, path: Path) -> Project:
        if path not in self._projects:
            self._projects[path] = Project(self.snapshot, path)
        return self._projects[path]

    def module(self, name: str, level: int, importer: Scopes) -> Module | str:
        """What the usual search does not find may be found through `sys.path`, so a file of that name is taken."""
        found = self._project(importer.source.path).find(name, level, importer.source.path)
        if isinstance(found, Module) or is_library(found):
            return found
        ending = "/" + found.replace(".", "/")
        fitting = [path for path in self._paths if str(path).endswith((f"{ending}.py", f"{ending}/__init__.py"))]
        return module_at(fitting[0]) if len(fitting) == 1 else found

    def file_of(self, module: Module) -> Scopes | None:
        source = self._project(self._home).source(module)
        return self.file(source) if source else None

    def _imported(self, file: Scopes, alias: ast.alias, hops: int) -> Meaning | None:
        statement = file.parents[alias]
        if not isinstance(statement, ast.ImportFrom):
            return self.module(alias.name if alias.asname else alias.name.partition(".")[0], 0, file)
        return self.member(self.module(statement.module or "", statement.level, file), alias.name, hops + 1)

    def origin(self, name: Name, hops: int = 0) -> Meaning:
        """What a variable stands for, through any number of imports. It is itself unless its imports all agree."""
        aliases = [each for each in name.bindings if isinstance(each, ast.alias)]
        others = (name.file.assigned(each) for each in name.bindings if each not in aliases)
        if not aliases or hops > MAX_HOPS or not all(map(is_none, others)):
            return name
        meanings = {self._imported(name.file, alias, hops) for alias in aliases}
        return (meanings.pop() or name) if len(meanings) == 1 else name

    def _exports(self, module: Module, text: str) -> bool:
        """Whether `import *` takes a name."""
        file = self.file_of(module)
        if file is None or not Name(file, file.tree, "__all__").bindings:
            return not text.startswith("_")
        listed = (getattr(node, "value", None) == text or getattr(node, "attr", "") == "__all__" for node in file.nodes)
        return any(listed)

    def _starred(self, file: Scopes, text: str, hops: int) -> Meaning | None:
        for alias in file.bindings.get((file.tree, "*"), ()):
            statement = file.parents[alias]
            assert isinstance(statement, ast.ImportFrom)
            module = self.module(statement.module or "", statement.level, file)
            if (
                isinstance(module, Module)
                and self._exports(module, text)
                and (found := self.member(module, text, hops + 1))
            ):
                return found
        return None

    def member(self, owner: Meaning | None, text: str, hops: int = 0) -> Meaning | None:
        if isinstance(owner, str):
            return f"{owner}.{text}"
        if not isinstance(owner, Module) or hops > MAX_HOPS:
            return None
        file, inner = self.file_of(owner), Module(owner.location / text)
        if file and (own := Name(file, file.tree, text)).bindings:
            found = self.origin(own, hops)
            # `from . import kernels`, in a package's own file, leads back to itself.
            if found != own or not all(isinstance(each, ast.alias) for each in own.bindings):
                return found
        if self._project(self._home).exists(inner):
            return inner
        return self._starred(file, text, hops) if file else None

    def meaning(self, file: Scopes, node: ast.AST, at: ast.AST | None = None) -> Meaning | None:
        """Of a name, or of a member of a module. `at` is where a node that was parsed apart stands."""
        if isinstance(node, ast.Attribute):
            return self.member(self.meaning(file, node.value, at), node.attr)
        if not isinstance(node, ast.Name):
            return None
        name = file.lookup(node.id, at or node)
        return self.origin(name) if name else self._starred(file, node.id, 0) or f"builtins.{node.id}"

    def library_name(self, file: Scopes, node: ast.AST, at: ast.AST | None = None) -> str:
        """Empty for what is the user's own."""
        found = self.meaning(file, node, at)
        return found if isinstance(found, str) else ""

    def constant(self, file: Scopes, node: ast.expr, at: ast.AST | None = None) -> object:
        """A literal's value, through variables that are bound once. None for anything else."""
        for _ in range(MAX_HOPS):
            name = self.meaning(file, node, at)
            if not isinstance(name, Name) or name.assigned is None:
                break
            file, node, at = name.file, name.assigned, None
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return None

    def mentions(self, name: Name) -> Iterator[Written]:
        """Each read of a module's variable in another file, and each `module.name` that is read or assigned."""
        texts = [name.text]
        for text in texts:
            for file in self.holding([text], name.file):
                aliases = (node for node in file.nodes if isinstance(node, ast.alias) and node.name == text)
                for alias in (each for each in aliases if self._imported(file, each, 0) == name):
                    bound = file.lookup(alias.asname or text, alias)
                    if bound is None or self.origin(bound) != name:
                        raise uneditable(file, alias, f"`{name.text}`")
                    texts += [alias.asname] if alias.asname and alias.asname not in texts else []
                reads = file.reads.get(text, []) if file is not name.file else []
                members = [node for node in file.nodes if isinstance(node, ast.Attribute) and node.attr == text]
                yield from (Written(file, node) for node in (*reads, *members) if self.meaning(file, node) == name)

    def _gives(self, file: Scopes, node: ast.AST, name: Name) -> bool:
        """Whether an expression is a module that has a variable, as its own or imported."""
        module = self.meaning(file, node)
        return isinstance(module, Module) and self.member(module, name.text) == name

    def _reflects(self, file: Scopes, node: ast.AST, name: Name) -> bool:
        """Whether a node may look a variable up by a string."""
        if isinstance(node, ast.Attribute):
            return node.attr == "__dict__" and self._gives(file, node.value, name)
        called = dotted_name(node.func) if isinstance(node, ast.Call) else ""
        if called == "globals":
            return file is name.file and isinstance(file.parents[node], ast.Subscript | ast.Attribute)
        if not isinstance(node, ast.Call) or called not in ("getattr", "vars") or not node.args:
            return False
        wanted = self.constant(file, node.args[1]) if node.args[1:] else None
        return wanted == name.text if wanted else self._gives(file, node.args[0], name)

    def _hands_on(self, file: Scopes, node: ast.AST, name: Name) -> bool:
        """Whether a node lets the variable's module go where no import leads."""
        if isinstance(node, ast.Call):
            return dotted_name(node.func).rpartition(".")[2] in _LOADERS
        whole = isinstance(node, ast.Name | ast.Attribute) and not isinstance(file.parents[node], ast.Attribute)
        return whole and self._gives(file, node, name)

    def _check_no_reflection(self, name: Name) -> None:
        """Refuses a module's variable that may be reached with no mention of it that can be traced."""
        what, holders = f"`{name.text}`", self.holding([name.text], name.file)
        modules = {module_at(each.source.path).location.name for each in holders}
        home = name.file.source
        unread = (part for each in holders for part in as_python(each.source).unread)
        for part in (each for each in unread if re.search(rf"\b{name.text}\b", each.text)):
            raise RefusedError(f"the code from line {part.shown_line} on may use {what}, and cannot be read")
        read = {each.source.path for each in holders}
        for notebook in (each for each in self.sources_holding([name.text], ".ipynb") if each.path not in read):
            if any(module in notebook.text for module in ([home.path.name] if home.is_notebook else modules)):
                raise RefusedError(f"{notebook.path.name} may use {what}, and cannot be edited")
        nodes = [(file, node) for file in self.holding([name.text, *modules], name.file) for node in file.nodes]
        suspects = [(file, node) for file, node in nodes if self._reflects(file, node, name)]
        if any(self._hands_on(file, node, name) for file, node in nodes):
            for file in self.matching(name.text, rf"\.\s*{name.text}\b"):
                members = (node for node in file.nodes if isinstance(node, ast.Attribute) and node.attr == name.text)
                suspects += ((file, node) for node in members if self.meaning(file, node) is None)
        if suspects:
            raise uneditable(*suspects[0], what)

    def references(self, name: Name) -> list[Written]:
        """Every read of a variable in the project."""
        own = [Written(name.file, node) for node in name.reads]
        if not name.is_global:
            return own
        self._check_no_reflection(name)
        return list(dict.fromkeys([*own, *self.mentions(name)]))


def module_at(path: Path) -> Module:
    return Module(path.parent if path.name == "__init__.py" else path.with_suffix(""))


def is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
