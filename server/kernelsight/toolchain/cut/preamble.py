"""The installed headers that a file includes, preprocessed and split once for all its versions.

They can depend only on the preprocessor lines before them, so they hold until one of those is edited. The user's
own texts are then preprocessed alone, with each such `#include` standing for just the macros that it made.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from kernelsight.model.jobs import NvccJob, Result
from kernelsight.model.project_index import Stamp, stamp
from kernelsight.model.recent import recent
from kernelsight.toolchain import nvcc, scratch
from kernelsight.toolchain.cut.declarations import CannotCutError, Preprocessed
from kernelsight.toolchain.cut.steps import Steps, read_steps
from kernelsight.toolchain.process import Limits, run

MAX_KEPT = 4
BYTES_AS_TEXT = "latin-1"
"""Preprocessed text goes back to the compiler byte for byte."""

_DIRECTIVE = re.compile(r"^[ \t\f]*#[ \t]*(?!line\b|pragma[ \t]+unroll\b)(?:\\\n|.)*", re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t\f]*#[ \t]*include\b[ \t]*(?:"([^"\n]*)")?.*', re.MULTILINE)
_BORDER = re.compile(r"^#pragma kernelsight (\d+|end)\n", re.MULTILINE)
_MACRO = re.compile(r"^#(?:define|undef) .*", re.MULTILINE)
_ENTERED = re.compile(r'^# 1 "([^<].*)" 1', re.MULTILINE)
_LEFT = re.compile(r'# \d+ ".*" 2.*\n(?:# .*\n|\s)*+\Z')
_FILE_CHANGE = re.compile(r'^(?=# \d+ ".*" [12]\b)', re.MULTILINE)


class Header(NamedTuple):
    """What one `#include` of an installed header gives."""

    text: Preprocessed
    macros: bytes


@dataclass(frozen=True)
class Preamble:
    steps: Steps
    headers: Mapping[int, Header]
    """By the number of the `#include`. nvcc's own, of `cuda_runtime.h`, is 0."""
    folders: list[str]
    stamps: Mapping[Path, Stamp | None]
    """Of the files that were read, beyond the toolkit's."""


_preambles: dict[object, Preamble] = {}
_making: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
_texts: WeakValueDictionary[int, Preprocessed] = WeakValueDictionary()


def _rewritten(job: NvccJob, own: Callable[[Path], str | None], installed: Callable[[int, str], str]) -> list[str]:
    """The job's texts, with other lines for their includes. Installed headers are numbered from 1."""
    paths, numbers = {path for path, _ in job.files}, count(1)

    def rewrite(includer: Path, found: re.Match[str]) -> str:
        header = Path(os.path.normpath(includer.parent / found[1])) if found[1] else None
        return (own(header) or found[0]) if header and header in paths else installed(next(numbers), found[0])

    return [_INCLUDE.sub(partial(rewrite, path), text) for path, text in job.files]


def _shared(text: str) -> Preprocessed:
    """The files of a project mostly include the same headers."""
    found = _texts.get(hash(text))
    if found is None or found.text != text:
        found = _texts[hash(text)] = Preprocessed(text)
    return found


def _headers(output: str, own: set[str]) -> Iterator[tuple[int, Header, list[str]]]:
    """With the files that each one read."""
    parts = _BORDER.split(output)
    for number, part in (
        (0, parts[0]),
        *((int(n), part) for n, part in zip(parts[1::2], parts[2::2], strict=True) if n != "end"),
    ):
        first = _ENTERED.search(part)
        if first is None:  # its guard was already defined
            continue
        left = _LEFT.search(part, max(first.start(), len(part) - 4096))
        text = part[first.start() : left.start() if left and number else part.rfind('"<command-line>" 2') - 4]
        if any(f'"{name}"' in text for name in own):
            raise CannotCutError("an installed header includes one of the project's")
        macros = "\n".join(_MACRO.findall(text)).encode(BYTES_AS_TEXT)
        yield number, Header(_shared(_MACRO.sub("", text)), macros), _ENTERED.findall(text)


def _stamps(names: set[str], folders: list[str], program: Path) -> dict[Path, Stamp | None]:
    where = Result(details={"folders": folders})
    paths = {nvcc.real_path(where, os.fsdecode(name.encode(BYTES_AS_TEXT))) for name in names}
    return {path: stamp(path) for path in sorted(paths) if not nvcc.is_toolkits(path, program)}


async def _make(job: NvccJob, program: Path, limits: Limits) -> Preamble:
    texts = _rewritten(job, lambda _: None, lambda n, line: f"#pragma kernelsight {n}\n{line}\n#pragma kernelsight end")
    marked = [(path, "#pragma kernelsight end\n" + text) for (path, _), text in zip(job.files, texts, strict=True)]
    with scratch.folder() as folder:
        command, folders = await nvcc.command_in(folder, replace(job, files=tuple(marked)), program)
        steps = read_steps((await run([*command, nvcc.REMARKS, "--dryrun"], limits, cwd=folder)).output)
        preprocess = [*steps.preprocess, "-dD", f"{nvcc.MAIN}.cu", "-o", "all"]
        finished = await run(preprocess, limits, cwd=folder, env=steps.env)
        if finished.status:
            raise CannotCutError(f"it cannot be preprocessed ({' '.join(finished.output.split())[:200]})")
        output = (folder / "all").read_text(encoding=BYTES_AS_TEXT)
    own = {os.fsencode(path).decode(BYTES_AS_TEXT) for path, _ in job.files}
    headers, read = dict[int, Header](), set[str]()
    for number, header, names in await asyncio.to_thread(list, _headers(output, own)):
        if headers.setdefault(number, header) is not header:
            raise CannotCutError("one `#include` is read twice, with different results")
        read.update(names)
    return Preamble(steps, headers, folders, await asyncio.to_thread(_stamps, read, folders, program))


@recent(512)
def _directives(text: str) -> int:
    return hash(tuple(_DIRECTIVE.findall(text)))


async def preamble_of(job: NvccJob, program: Path, tools_used: str, limits: Limits) -> Preamble:
    """`program` is the nvcc for the job's target. Raises CannotCutError and ToolError."""
    key = tools_used, job.flags, job.arch, job.main, *((path, _directives(text)) for path, text in job.files)
    async with _making.setdefault((asyncio.get_running_loop(), key), asyncio.Lock()):
        found = _preambles.pop(key, None)
        if found is None or any(stamp(path) != then for path, then in found.stamps.items()):
            found = await _make(job, program, limits)
        _preambles[key] = found
        if len(_preambles) > MAX_KEPT:
            del _preambles[next(iter(_preambles))]
        return found


def write_own_texts(job: NvccJob, preamble: Preamble, folder: Path) -> list[str]:
    """Lays out the user's texts without the installed headers, and gives the command that preprocesses them."""
    names = {path: f"own{at}" for at, (path, _) in enumerate(job.files)}

    def stand_in(number: int, _line: str) -> str:
        if number not in preamble.headers:
            return ""
        macros = preamble.headers[number].macros
        (folder / f"installed{number}").write_bytes(b"#pragma once\n#pragma kernelsight %d\n%s\n" % (number, macros))
        return f'#include "installed{number}"'

    for (path, _), text in zip(
        job.files, _rewritten(job, lambda own: f'#include "{names[own]}"', stand_in), strict=True
    ):
        (folder / names[path]).write_bytes(nvcc.named_text(path, text))
    (folder / "main").write_text(f'{stand_in(0, "")}\n#include "{names[job.main]}"\n')
    nvcc.write_macros(job, folder)
    for at, real in enumerate(preamble.folders):  # for `__has_include`
        (folder / f"{nvcc.LINK}{at}").symlink_to(real)
    command = list(preamble.steps.preprocess)
    forced = command.index("cuda_runtime.h")
    return [*command[: forced - 1], *command[forced + 1 :], "-w", "main", "-o", "own"]


@recent(256)
def _own(text: str) -> Preprocessed | None:
    try:
        return Preprocessed(text)
    except CannotCutError:
        return None


def in_order(output: str, preamble: Preamble) -> list[Preprocessed]:
    """The whole file: the user's preprocessed texts, with the installed headers between them.

    Each stretch of one file is read apart, so that a header that was not edited is not read again.
    Raises CannotCutError.
    """
    found, unbalanced = list[Preprocessed](), ""
    for stretch in _FILE_CHANGE.split(output):
        border = _BORDER.search(stretch)
        header = preamble.headers[int(border[1])].text if border else None
        if header and not unbalanced:
            found.append(header)
        elif text := _own(unbalanced := unbalanced + (header.text if header else stretch)):
            found.append(text)
            unbalanced = ""
    if unbalanced:
        raise CannotCutError("its brackets do not match")
    return list(dict.fromkeys(found))
