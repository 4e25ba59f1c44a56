"""Follows CUDA source through Python: from a literal or a file, to the kernels made of it, to their launches."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from kernelsight.frontends.api import RefusedError
from kernelsight.frontends.embedded.calling import Calling
from kernelsight.frontends.embedded.fields import Field
from kernelsight.frontends.embedded.formatting import Formatting, formatting_at
from kernelsight.frontends.hostcode import expressions
from kernelsight.frontends.hostcode.following import Flow, Use
from kernelsight.frontends.hostcode.modules import Modules, uneditable

_PATHS = re.compile(r"os\.path\.\w+|os\.fspath|pathlib\.\w*Path|builtins\.str")
_PATH_METHODS = ("resolve", "absolute", "with_name", "joinpath", "as_posix", "expanduser")
_TEXTS = ("textwrap.dedent", "textwrap.indent", "inspect.cleandoc", "string.Template", "builtins.str")
_TEXT_METHODS = frozenset("format format_map substitute safe_substitute strip lstrip rstrip decode join".split())


@dataclass(frozen=True)
class Stage:
    kind: Literal["path", "file", "text", "module", "kernel", "generated"]
    field: Field | None = None
    """The field that is still to be filled."""
    alone: bool = True
    """No other text has been joined to it."""


class SourceFlow:
    """What becomes of one piece of source."""

    def __init__(self, modules: Modules, kernel: str, sole: bool, calling: Calling) -> None:
        """`sole` says that the source has no other kernel, so that any name which is looked up means this one."""
        self._modules, self._kernel, self._sole, self._calling = modules, kernel, sole, calling
        self._flow = Flow(modules, f"`{kernel}`", self._step)
        self.formattings: dict[ast.AST, Formatting] = {}
        self.constructions: dict[tuple[ast.AST | None, ...], Use] = {}
        """By the constructor's call, and the calls that lead there."""
        self.lookups: set[str] = set()
        self.launches: list[Use] = []
        self.replaced: set[object] = set()
        """What `replace` looks for in the text. None is something unknown."""

    def run(self, starts: list[Use]) -> SourceFlow:
        self._flow.run(starts)
        return self

    def _step(self, use: Use) -> list[Use] | None:
        stage = use.stage
        assert isinstance(stage, Stage)
        if stage.kind in ("kernel", "generated"):
            return self._kernel_use(use)
        if stage.kind == "module":
            return self._module_use(use)
        found = list(self._text(use, stage) if stage.kind == "text" else self._path(use, stage))
        if stage.kind == "text" and (made := self._constructed(use, stage)) is not None:
            return made
        return found or ([] if use.member in ("exists", "is_file", "close", "name") else None)

    def _library(self, use: Use) -> str:
        return self._modules.library_name(use.file, use.passed_to.func) if use.passed_to else ""

    def _path(self, use: Use, stage: Stage) -> Iterator[Use]:
        call, passed = use.method_call, use.passed_to
        if call and use.member in ("read", "read_text"):
            yield replace(use, node=call, stage=replace(stage, kind="text"))
        elif opened := (call if use.member == "open" else passed if self._library(use).endswith(".open") else None):
            yield replace(use, node=opened, stage=replace(stage, kind="file"))
        elif call and use.member in _PATH_METHODS:
            yield replace(use, node=call)
        elif passed and (_PATHS.fullmatch(self._library(use)) or getattr(passed.func, "attr", "") in _PATH_METHODS):
            yield replace(use, node=passed)
        elif isinstance(use.parent, ast.BinOp | ast.FormattedValue | ast.JoinedStr):
            yield replace(use, node=use.parent)

    def _filled(self, use: Use, stage: Stage, formatting: Formatting) -> Use:
        self._flow.claim(use)
        self.formattings[formatting.node] = formatting
        value = expressions.read(self._modules, use.file, formatting.expression, formatting.node)
        return replace(use, node=formatting.node, value=value, stage=Stage("text"))

    def _text(self, use: Use, stage: Stage) -> Iterator[Use]:
        parent, call, joined = use.parent, use.method_call, replace(stage, alone=False)
        if stage.field and (formatting := formatting_at(self._modules, use, stage.field, stage.alone)):
            yield self._filled(use, stage, formatting)
        elif call and use.member == "replace":
            self.replaced.add(self._flow.constant(use, call.args[0]) if call.args else None)
            yield replace(use, node=call)
        elif call and use.member in _TEXT_METHODS:
            yield replace(use, node=call)
        elif isinstance(parent, ast.BinOp | ast.FormattedValue | ast.JoinedStr | ast.AugAssign):
            yield from [] if isinstance(parent, ast.AugAssign) else [replace(use, node=parent, stage=joined)]
        elif use.passed_to and self._library(use) in _TEXTS:
            yield replace(use, node=use.passed_to)
        elif taker := self._taker(use):
            yield replace(use, node=taker, stage=joined)

    def _taker(self, use: Use) -> ast.AST | None:
        """The formatting that puts it into another text."""
        for holder in use.file.ancestors(use.node):
            if isinstance(holder, ast.BinOp) and isinstance(holder.op, ast.Mod):
                return holder
            if isinstance(holder, ast.Call):
                return holder if getattr(holder.func, "attr", "") in (*_TEXT_METHODS, "replace") else None
            if not isinstance(holder, ast.Tuple | ast.List | ast.Dict | ast.keyword):
                break
        return None

    def _asks_for_it(self, use: Use, call: ast.Call, position: int) -> bool:
        written = next(iter([*call.args[position:][:1], *(k.value for k in call.keywords if k.arg == "name")]), None)
        name = self._flow.constant(use, written) if written else None
        if not isinstance(name, str) and not self._sole:
            raise RefusedError(f"it is not known which kernel {use.file.where(call)} asks for")
        self.lookups.add(str(name))
        return not isinstance(name, str) or re.fullmatch(rf"(.*::)?{self._kernel}(\s*<.*)?", name) is not None

    def _constructed(self, use: Use, stage: Stage) -> list[Use] | None:
        if isinstance(use.parent, ast.List | ast.Tuple):  # one of several pieces
            use = replace(use, node=use.parent)
        call, made = use.passed_to, self._calling.made(self._library(use))
        if call is None or made is None:
            return None
        if stage.field:
            raise uneditable(use.file, call, f"`{self._kernel}`")
        self.constructions[call, *(frame.argument.passed_to for frame in use.frames)] = use
        if made == "extension" or (made == "kernel" and not self._asks_for_it(use, call, 1)):
            return []
        return [replace(use, node=call, stage=Stage(made))]

    def _module_use(self, use: Use) -> list[Use] | None:
        call, calling = use.method_call, self._calling
        if call and use.member == calling.lookup:
            return [replace(use, node=call, stage=Stage("kernel"))] if self._asks_for_it(use, call, 0) else []
        if call and use.member in calling.relays:
            return [replace(use, node=call)]
        return [] if use.member not in ("", calling.lookup, *calling.relays, "module", "code", "handle") else None

    def _kernel_use(self, use: Use) -> list[Use] | None:
        calling = self._calling
        if launch := calling.launch_at(self._modules, use):
            self._flow.claim(use)
            self.launches.append(replace(use, node=launch))
            return []
        leading = ("", "__call__", "kernel", "code", "handle", *calling.relays, *calling.other_launches)
        return [] if use.member not in leading else None
