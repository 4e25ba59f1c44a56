"""The nvcc flags of an extension that a `setup.py` builds, or that a script loads with `torch.utils.cpp_extension`."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelsight.frontends.cuda_cpp.builds.command import UNKNOWN, Command, common, shell_words
from kernelsight.model.recent import recent
from kernelsight.model.text import Source

MAX_ITEMS = 1000
MAX_CALLS = 40
Value = str | list["Value"] | dict[str, "Value"]


def _strings(value: Value) -> list[str]:
    if isinstance(value, list):
        return [text for each in value for text in _strings(each)][:MAX_ITEMS]
    return [value if isinstance(value, str) else UNKNOWN]


def _joined(a: Value, b: Value) -> Value:
    if isinstance(a, str) and isinstance(b, str):
        return (a + b)[:MAX_ITEMS]
    return [each for part in (a, b) for each in (part if isinstance(part, list) else [part])][:MAX_ITEMS]


def _flat(value: Value) -> Value:
    """A list of lists, such as `define_macros`, is the deepest that is kept."""
    return [*_strings(value)] if isinstance(value, list) else value


def _name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _makes_an_extension(statements: Sequence[ast.stmt]) -> bool:
    calls = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Call))
    return any(_name(call).lower().endswith("extension") or _name(call) in ("load", "setup") for call in calls)


def _branch_taken(statement: ast.If) -> list[ast.stmt] | None:
    """A file that is compiled at all is built for CUDA, and by the branch that makes its extension."""
    test = ast.unparse(statement.test).lower()
    if _makes_an_extension(statement.body) != _makes_an_extension(statement.orelse):
        return statement.body if _makes_an_extension(statement.body) else statement.orelse
    if re.search(r"\b(?:not|none)\b|[<>]|!=|arch|debug|win|(?<!torch\.)version", test):
        return None
    return statement.orelse if re.search("hip|rocm", test) else statement.body if "cuda" in test else None


class _Reading:
    """Follows strings, lists and dicts through statements in the order that they stand in."""

    def __init__(self, script: Path, tree: ast.Module) -> None:
        self.values: dict[str, Value] = {"__file__": str(script)}
        self.functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
        self.extensions: list[dict[str, Value]] = []
        self._calls: list[str] = []
        self.read(tree.body, sure=True)
        for name in [each for each in self.functions if each not in self._calls]:
            self.read(self.functions[name].body, sure=True)

    def _called(self, call: ast.Call) -> Value:
        name, given = _name(call), [self.value(each) for each in call.args]
        named = {each.arg or "": self.value(each.value) for each in call.keywords}
        texts = _strings(given)
        if name.lower().endswith("extension") or "extra_cuda_cflags" in named:
            self.extensions.append({"sources": given[1:2], **named})
        elif (function := self.functions.get(name)) and len(self._calls) < MAX_CALLS:
            self._calls.append(name)
            outer, parameters = self.values, [each.arg for each in function.args.args]
            self.values = (
                outer | dict.fromkeys(parameters, UNKNOWN) | dict(zip(parameters, given, strict=False)) | named
            )
            result, self.values = self.read(function.body, sure=True), outer
            return result
        elif name in ("str", "Path", "abspath", "realpath", "list") and len(given) == 1:
            return given[0]
        elif name == "dirname" and texts:
            return str(Path(texts[0]).parent)
        elif ast.unparse(call.func).endswith("path.join"):
            return str(Path(*texts))
        elif name in ("resolve", "absolute") and isinstance(call.func, ast.Attribute):
            return self.value(call.func.value)
        return UNKNOWN

    def value(self, node: ast.expr | None) -> Value:
        match node:
            case ast.Constant(value=str() | int() | None as constant):
                return str(constant)
            case ast.Name(id=name):
                return self.values.get(name, UNKNOWN)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [_flat(self.value(each)) for each in items]
            case ast.Starred(value=inner) | ast.FormattedValue(value=inner):
                return self.value(inner)
            case ast.Dict(keys=keys, values=items):
                return {str(self.value(key)): self.value(item) for key, item in zip(keys, items, strict=True)}
            case ast.Subscript(value=table, slice=key) if isinstance(found := self.value(table), dict):
                return found.get(str(self.value(key)), UNKNOWN)
            case ast.JoinedStr(values=parts):
                return "".join(_strings([self.value(each) for each in parts]))[:MAX_ITEMS]
            case ast.BinOp(left=a, op=ast.Add(), right=b):
                return _joined(self.value(a), self.value(b))
            case ast.BinOp(left=a, op=ast.Div(), right=b):
                return str(Path(*_strings([self.value(a), self.value(b)])))[:MAX_ITEMS]
            case ast.Attribute(value=inner, attr="parent"):
                return str(Path(*_strings(self.value(inner))).parent)
            case ast.Call():
                return self._called(node)
        return UNKNOWN

    def _store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.values[target.id] = value
        elif isinstance(target, ast.Subscript) and isinstance(table := self.value(target.value), dict):
            table[str(self.value(target.slice))] = value

    def read(self, statements: Sequence[ast.stmt], sure: bool) -> Value:
        """What they return."""
        for statement in statements:
            match statement:
                case ast.Assign(targets=[target], value=given) | ast.AnnAssign(target=target, value=given):
                    value = self.value(given)
                    self._store(target, value if sure else UNKNOWN)
                case (
                    ast.AugAssign(target=target, op=ast.Add(), value=added)
                    | ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr="append" | "extend"), args=[added]))
                ):
                    value = self.value(added)
                    appends = isinstance(statement, ast.Expr) and ".append(" in ast.unparse(statement)
                    value = [_flat(value)] if appends else value
                    self._store(target, _joined(self.value(target), value if sure else [UNKNOWN]))
                case ast.Expr(value=given):
                    self.value(given)
                case ast.Return(value=given):
                    value = self.value(given)
                    if sure:
                        return value
                case ast.If() if (taken := _branch_taken(statement)) is not None:
                    self.read(taken, sure)
                case ast.For(body=body) if _makes_an_extension(body):
                    self.read(body, sure)
                case ast.If(body=body, orelse=others) | ast.For(body=body, orelse=others):
                    self.read(body, sure=False)
                    self.read(others, sure=False)
                case ast.With(body=body) | ast.Try(body=body):
                    self.read(body, sure)
        return UNKNOWN


def _words(extension: dict[str, Value]) -> Iterator[str]:
    given = extension.get("extra_compile_args", [])
    given = given.get("nvcc", []) if isinstance(given, dict) else given
    for text in _strings([given, extension.get("extra_cuda_cflags", [])]):
        yield from shell_words(text) if " " in text else [text]
    folders = _strings([extension.get("include_dirs", []), extension.get("extra_include_paths", [])])
    yield from (f"-I{each}" for each in folders)
    macros = extension.get("define_macros", [])
    for pair in macros if isinstance(macros, list) else ():
        name, *value = _strings(pair) or [UNKNOWN]
        yield f"-D{name}" if value in ([], ["None"]) else f"-D{name}={value[0]}"


@recent(32)
def _extensions(script: Source) -> list[dict[str, Value]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Reading(script.path, ast.parse(script.plain)).extensions
    except (SyntaxError, ValueError, RecursionError):
        return []


def command_for(path: Path, script: Source) -> Command | None:
    """That of the extension which lists the file, or else what those have in common whose files are not all known."""
    folder, named, possible = script.path.parent, [], []
    for extension in _extensions(script):
        sources = _strings(extension["sources"])
        if any(os.path.normpath(folder / each) == str(path) for each in sources):
            named.append(extension)
        elif any(UNKNOWN in each for each in sources):
            possible.append(extension)
    chosen = named[:1] or possible
    return Command(common(list(_words(each)) for each in chosen), folder, script.path) if chosen else None
