"""Writes an expression at a launch, by the names that its file has, or else with one more import."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.hostcode.expressions import Expression, Library
from kernelsight.frontends.hostcode.following import Carried, Lost, Use
from kernelsight.frontends.hostcode.modules import Meaning, Modules, module_at
from kernelsight.frontends.hostcode.stability import Interval
from kernelsight.frontends.python_names import add_import
from kernelsight.launches.python.values import Module
from kernelsight.model.text import Edit
from kernelsight.syntax.python.module import dotted_name
from kernelsight.syntax.python.scopes import Name, Scopes


def _tests_around(file: Scopes, node: ast.AST) -> str:
    return " ".join(ast.unparse(each.test) for each in file.ancestors(node) if isinstance(each, ast.If))


def _only_in_a_script(file: Scopes, node: ast.AST) -> bool:
    return "__name__" in _tests_around(file, node)


class Speller:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self.imports: dict[Edit, None] = {}
        """The edits that the spellings so far need."""

    def _imports(self, file: Scopes, at: ast.AST) -> Iterator[tuple[Name, ast.alias]]:
        """Those that have run by the time that a node does."""
        for name in file.visible(at):
            for alias in name.bindings if name.text == "*" else name.bindings[:1]:
                late = name.scope is file.activation_of(at) and file.precedes(at, alias)
                if isinstance(alias, ast.alias) and not late and "TYPE_CHECKING" not in _tests_around(file, alias):
                    yield name, alias

    def _existing(self, file: Scopes, at: ast.AST, wanted: Meaning) -> str | None:
        found = []
        for name, _ in self._imports(file, at):
            held, text = self._modules.origin(name), name.text
            if held == wanted:
                found.append(text)
            elif isinstance(held, str) and isinstance(wanted, str) and wanted.startswith(f"{held}."):
                found.append(text + wanted.removeprefix(held))
            elif isinstance(held, Module) and isinstance(wanted, Name):
                location = module_at(wanted.file.source.path).location
                if self._modules.member(held, wanted.text) == wanted:
                    found.append(f"{text}.{wanted.text}")
                elif location.is_relative_to(held.location):
                    dotted = ".".join([text, *location.relative_to(held.location).parts])
                    written = (dotted_name(node) for node in file.nodes if isinstance(node, ast.Attribute))
                    found += [f"{dotted}.{wanted.text}"] if dotted in written else []
        return min(found, key=lambda spelling: spelling.count("."), default=None)

    def library(self, use: Use, options: Sequence[str], otherwise: tuple[str, str]) -> str:
        """The first of some dotted names that the file can write. `otherwise` is an import, and the spelling by it."""
        for option in options:
            if found := self._existing(use.file, use.node, option):
                return found
        statement, spelling = otherwise
        if use.file.lookup(spelling.partition(".")[0], use.node):
            raise RefusedError(f"{use.file.source.path.name} does not import `{options[0]}`")
        self.imports[add_import(use.file.source, statement)] = None
        return spelling

    def _leads_to(self, module: Module, home: Scopes) -> bool:
        """Whether importing a module has run a file, so that one more import of it runs nothing new."""
        files = list(filter(None, [self._modules.file_of(module)]))
        for file in files:
            statements = (each for each in file.tree.body if isinstance(each, ast.ImportFrom))
            found = (self._modules.module(each.module or "", each.level, file) for each in statements)
            inner = (self._modules.file_of(each) for each in found if isinstance(each, Module))
            files += (each for each in inner if each and each not in files)
        return home in files

    def _import_beside(self, file: Scopes, alias: ast.alias, wanted: Name, item: str) -> Edit | None:
        """Import a variable along with what another import takes from its module, or from one that imports that."""
        statement, target = file.parents[alias], module_at(wanted.file.source.path)
        written, level = getattr(statement, "module", alias.name) or "", getattr(statement, "level", 0)
        module = self._modules.module(written, level, file)
        if not isinstance(module, Module) or not self._leads_to(module, wanted.file):
            return None
        if module == target and isinstance(statement, ast.ImportFrom) and alias.name != "*":
            later = next((each for each in statement.names if each.name > wanted.text), None)
            return (
                file.span(later).prepend(f"{item}, ") if later else file.span(statement.names[-1]).append(f", {item}")
            )
        span, base = file.span(statement), module.location.parents[written.count(".")] if written else module.location
        if not target.location.is_relative_to(base) or getattr(statement, "col_offset", 0) > len(span.indent) + 1:
            return None
        dotted = "." * level + ".".join(target.location.relative_to(base).parts)
        last_line = file.source.line_span(max(place.line for place in span.places))
        return last_line.append(f"\n{span.indent}from {dotted} import {item}")

    def _import(self, file: Scopes, at: ast.AST, wanted: Name) -> str | None:
        text, module = wanted.text, module_at(wanted.file.source.path).location.name
        while text in file.reads or any(text == bound for _, bound in file.bindings):
            text = f"{module.upper() if text.isupper() else module}_{text}"
        item = wanted.text if text == wanted.text else f"{wanted.text} as {text}"
        edits = (self._import_beside(file, alias, wanted, item) for _, alias in self._imports(file, at))
        if edit := next(filter(None, edits), None):
            self.imports[edit] = None
        return text if edit else None

    def _name(self, file: Scopes, at: ast.AST, part: Name | Library) -> str | None:
        if isinstance(part, Library):
            plain = part.name.removeprefix("builtins.")
            return plain if plain != part.name and not file.lookup(plain, at) else self._existing(file, at, part.name)
        if file.lookup(part.text, at) == part:
            return part.text
        origin = self._modules.origin(part)
        if not isinstance(origin, Name) or not origin.is_global:
            return None
        if origin != part:  # the importer's copy would not follow a later assignment
            Interval(self._modules, origin.file, origin.file.tree.body[-1]).keep(Expression((origin,)))
        if self._modules.meaning(file, ast.Name(origin.text), at) == origin:
            return origin.text
        if file is origin.file or all(_only_in_a_script(origin.file, each) for each in origin.bindings):
            return None
        return self._existing(file, at, origin) or self._import(file, at, origin)

    def _spelt(self, use: Use, value: Carried) -> str:
        cannot = f"the launch on {use.file.where(use.node)} cannot name the value"
        if not isinstance(value, Expression):
            raise RefusedError(f"{cannot}: {value.why}" if isinstance(value, Lost) else cannot)
        texts = []
        for part in value.parts:
            text = part if isinstance(part, str) else self._name(use.file, use.node, part)
            if text is None:
                raise RefusedError(f"{cannot}: `{Expression((part,))}` is out of its reach")
            texts.append(text)
        return "".join(texts)

    def at_each(self, launches: Iterable[Use]) -> list[tuple[Use, str]]:
        """Each launch once, with its value. Refuses one that would need two."""
        found: dict[ast.AST, tuple[Use, str]] = {}
        for use in launches:
            text = self._spelt(use, use.value)
            if (other := found.setdefault(use.node, (use, text))[1]) != text:
                raise RefusedError(f"the launch on {use.file.where(use.node)} may need `{other}` or `{text}`")
        return list(found.values())
