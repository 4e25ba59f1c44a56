"""Names for files, kernels and findings that stay the same from run to run, wherever a run starts."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from kernelsight.model.results import FileResult
from kernelsight.model.text import Span
from kernelsight.toolchain import git

MAX_CODE = 200


def repository_of(path: Path) -> Path | None:
    """That of the working folder, if it holds the file: a submodule's files then count as its own."""
    own, real = git.root_of(Path.cwd()), path.resolve()
    return own if own in real.parents else git.root_of(real)


def repository_path(path: Path) -> str | None:
    root = repository_of(path)
    return str(path.resolve().relative_to(root)) if root else None


def _plain(code: str) -> str:
    return " ".join(code.split())[:MAX_CODE]


def code_of(span: Span) -> str:
    return _plain(span.text)


def line_of(span: Span) -> str:
    return _plain(span.source.line_span(span.line).text)


def squeezed(code: str) -> str:
    """The same however it is formatted."""
    return "".join(code.split())


def _keys(path: Path, identities: Iterable[tuple[str, ...]]) -> list[str]:
    """Equal ones are told apart by their order."""
    name, seen, keys = repository_path(path) or path.name, Counter[tuple[str, ...]](), []
    for identity in identities:
        seen[identity] += 1
        keys.append(hashlib.sha256(ascii((name, *identity, seen[identity])).encode()).hexdigest()[:20])
    return keys


def kernel_keys(result: FileResult) -> list[str]:
    return _keys(result.source.path, ((each.name, each.signature, each.target.arch) for each in result.kernels))


def finding_keys(result: FileResult) -> list[str]:
    identities = ((each.rule, each.aspect, each.kernel, squeezed(code_of(each.span))) for each in result.findings)
    return _keys(result.source.path, identities)
