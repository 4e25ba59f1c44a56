"""Reads an earlier JSON report, of any release, as a baseline."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar, get_args

from kernelsight.gate.earlier import EarlierFinding, EarlierKernel
from kernelsight.model.budgets import Figures
from kernelsight.model.findings import Severity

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
    figures = None
    if _optional(entry, "registers", int) is not None:
        counts = {name: _field(entry, name, int) for name in Figures._fields if name != "occupancy"}
        occupancy = _optional(entry, "occupancy", dict)
        figures = Figures(**counts, occupancy=_field(occupancy, "percent", int) if occupancy else None)
    name, signature, arch = (_field(entry, each, str) for each in ("name", "signature", "arch"))
    return EarlierKernel(path, name, signature, arch, _optional(entry, "compiler", str) or "", figures)


def _finding(path: Path, entry: Any) -> list[EarlierFinding]:
    rule, severity, message = (_field(entry, each, str) for each in ("rule", "severity", "message"))
    if severity not in get_args(Severity):
        raise ValueError(f"there is no severity {severity!r}")
    about = _optional(entry, "kernel", str) or "", rule, severity, message
    places = [entry, *(each for each in _field(entry, "related", list) if _optional(each, "same_fault", bool))]
    return [EarlierFinding(path, *about, _optional(e, "code", str), _optional(e, "source_line", str)) for e in places]


def load(file: Path, root: Path | None, targets: Collection[str]) -> tuple[list[EarlierKernel], list[EarlierFinding]]:
    """`root` is that of the repository being checked, for `targets`. Raises BaselineError and OSError."""
    kernels, findings, paths = list[EarlierKernel](), list[EarlierFinding](), []
    try:
        report = json.loads(file.read_bytes())
        if not isinstance(report, dict) or "files" not in report:
            raise BaselineError(f"{file} is no report of `kernelsight check`; {_CURE}")
        if (version := _field(report, "version", int)) != 1:
            raise BaselineError(f"{file} is a report of version {version}, which this release cannot read")
        for entry in _field(report, "files", list):
            inside = _optional(entry, "repository_path", str)
            paths.append(path := (root / inside if root and inside else Path(_field(entry, "path", str))).resolve())
            kernels += (_kernel(path, each) for each in _field(entry, "kernels", list))
            findings += (place for each in _field(entry, "findings", list) for place in _finding(path, each))
    except (ValueError, RecursionError) as error:
        raise BaselineError(f"{file} is damaged ({error}); {_CURE}") from None
    if paths and not any(path.exists() for path in paths):
        raise BaselineError(f"{file} is of another project or folder: none of its files is here, such as {paths[0]}")
    known = sorted({each.arch for each in kernels})
    if known and (lacking := [each for each in targets if each not in known]):
        raise BaselineError(
            f"{file} is for {', '.join(known)}, and has nothing for {', '.join(lacking)}; "
            f"pass `--arch {','.join(known)}`, or write the baseline again"
        )
    return kernels, findings
