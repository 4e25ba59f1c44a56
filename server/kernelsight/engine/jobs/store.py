"""What was worked out from compilers' results, kept on disk: listings, verdicts and reports, all plain data."""

from __future__ import annotations

import contextlib
import hashlib
import io
import pickle
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

import kernelsight
from kernelsight.engine.jobs.shelf import Shelf
from kernelsight.model.project_index import stamp
from kernelsight.model.text import Source, Span

DISK_BYTES = 128 << 20


@cache
def _own_code() -> bytes:
    """Another version of Kernelsight may work out something else."""
    files = sorted(map(str, Path(kernelsight.__file__).parent.rglob("*.py")))
    return hashlib.sha256(ascii([(each, stamp(each)) for each in files]).encode()).digest()


class _Describer(pickle.Pickler):
    """Describes a span by its text, so that a key outlasts edits above it."""

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, Span):
            return value.text
        if isinstance(value, Source):
            return f"{value.path} {value.digest.hex()}"
        if isinstance(value, Path):
            return f"path {value}"
        if isinstance(value, frozenset | set):  # their order differs from run to run
            return " ".join(sorted(map(key, value)))
        return None


def key(*parts: object) -> str:
    written = io.BytesIO()
    describer = _Describer(written)
    describer.fast = True  # or equal values would be written differently where they are one object
    describer.dump(parts)
    return hashlib.sha256(_own_code() + written.getvalue()).hexdigest()


class _Reader(pickle.Unpickler):
    """Makes only the model's classes and paths, so that reading a file runs no other code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("kernelsight.model.", "pathlib")) and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__.startswith(("kernelsight.model.", "pathlib")):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


@cache
def _shelf(folder: Path) -> Shelf:
    return Shelf(folder / "facts", DISK_BYTES)


def plain_data(content: bytes) -> Any:
    """Raises UnpicklingError."""
    return _Reader(io.BytesIO(content)).load()


def get(name: str) -> Any:
    """None if nothing is kept under a key."""
    if content := _shelf(platformdirs.user_cache_path("kernelsight")).get(name):
        with contextlib.suppress(pickle.UnpicklingError):
            return plain_data(content)
    return None


def put(name: str, value: object) -> None:
    _shelf(platformdirs.user_cache_path("kernelsight")).put(name, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
