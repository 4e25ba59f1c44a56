"""Reads an earlier JSON report, of any release, as a baseline."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from kernelsight.gate.earlier import EarlierFinding, EarlierKernel
from kernelsight.gate.keys import repository_of
from kernelsight.model.budgets import Figures
from kernelsight.model.findings import Severity
from kernelsight.model.machine import family
from kernelsight.model.snapshot import Snapshot

T = TypeVar("T")
_CURE = "write one with `kernelsight check PATH --format json > FILE`"


class BaselineError(Exception):
    pass


def _field(entry: Any, name: str, kind: type[T]) -> T:
    if not isinstance(entry, dict) or not isinstance(value := entry.get(name), kind):
        raise ValueError(f"`{name}` is missing or is no {kind.__name__}")
    return value


def _optional(entry: Any, name: str, kind: type[T]) -> T | None:
    return None if isinstance(entry, dict) and entry.get(name) is None else _field(entry, name, kind)


def _kernel(path: Path, entry: Any) -> EarlierKernel:
    figures = threads = None
    if _optional(entry, "registers", int) is not None:
        counts = {name: _field(entry, name, int) for name in Figures._fields if name != "occupancy"}
        occupancy = _optional(entry, "occupancy", dict)
        figures = Figures(**counts, occupancy=_field(occupancy, "percent", int) if occupancy else None)
        if occupancy and occupancy.get("threads_assumed") is False:
            threads = _field(occupancy, "threads", int)
    name, signature, arch = (_field(entry, each, str) for each in ("name", "signature", "arch"))
    return EarlierKernel(path, name, signature, arch, _optional(entry, "compiler", str) or "", figures, threads=threads)


def _finding(path: Path, entry: Any) -> list[EarlierFinding]:
    rule, severity, message = (_field(entry, each, str) for each in ("rule", "severity", "message"))
    if severity not in get_args(Severity):
        raise ValueError(f"there is no severity {severity!r}")
    about = _optional(entry, "kernel", str) or "", rule, severity, message
    places = [entry, *(each for each in _field(entry, "related", list) if _optional(each, "same_fault", bool))]
    more = _optional(entry, "aspect", str) or "", frozenset(map(str, _optional(entry, "targets", list) or ()))
    return [
        EarlierFinding(path, *about, _optional(each, "code", str), _optional(each, "source_line", str), *more)
        for each in places
    ]


def _paths(entries: Sequence[Any], file: Path, root: Path | None) -> list[Path]:
    """From the repository's root if the files are there, else from the working folder or from the report's own."""
    given = [_field(each, "path", str) for each in entries]
    inside = [_optional(each, "repository_path", str) or name for each, name in zip(entries, given, strict=True)]
    for folder, names in ((root, inside), (Path(), given), (file.parent, given)):
        if folder and any((folder / name).exists() for name in names):
            return [(folder / name).resolve() for name in names]
    if entries:
        raise BaselineError(f"{file} is of another project or folder: none of its files is here, such as {given[0]}")
    return []


def _is_foreign(kernels: Sequence[EarlierKernel], checked: Sequence[Path]) -> bool:
    """One kernel that is gone may have been renamed."""
    names = {each.name for each in kernels}
    return len(names) > 1 and not Snapshot().holding([*checked, *{each.path for each in kernels}], names)


def load(
    file: Path, checked: Sequence[Path], targets: Collection[str]
) -> tuple[list[EarlierKernel], list[EarlierFinding]]:
    """For a check of some files, for some targets. Raises BaselineError and OSError."""
    kernels, findings = list[EarlierKernel](), list[EarlierFinding]()
    try:
        report = json.loads(file.read_bytes())
        if not isinstance(report, dict) or "files" not in report:
            raise BaselineError(f"{file} is no report of `kernelsight check`; {_CURE}")
        if (version := _field(report, "version", int)) != 1:
            raise BaselineError(f"{file} is a report of version {version}, which this release cannot read")
        entries = _field(report, "files", list)
        root = repository_of(checked[0] if checked else file)
        for entry, path in zip(entries, _paths(entries, file, root), strict=True):
            kernels += (_kernel(path, each) for each in _field(entry, "kernels", list))
            findings += (place for each in _field(entry, "findings", list) for place in _finding(path, each))
    except (ValueError, RecursionError) as error:
        raise BaselineError(f"{file} is damaged ({error}); {_CURE}") from None
    if _is_foreign(kernels, checked):
        raise BaselineError(f"{file} is of another project: none of its kernels is here, such as `{kernels[0].name}`")
    known = sorted({each.arch for each in kernels})
    if known and (lacking := [each for each in targets if family(each) not in map(family, known)]):
        raise BaselineError(
            f"{file} is for {', '.join(known)}, and has nothing for {', '.join(lacking)}; "
            f"pass `--arch {','.join(known)}`, or write the baseline again"
        )
    return kernels, findings
