"""What timed runs found of fixes, kept in the user's cache. A verdict holds for one GPU and two machine codes."""

from __future__ import annotations

import contextlib
import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs

from kernelsight.binary.identity import machine_code_digest
from kernelsight.model.findings import Fix
from kernelsight.model.kernel import Kernel
from kernelsight.model.project_index import stamp
from kernelsight.toolchain.files import locked, replace_text

VERSION = 1
MAX_VERDICTS = 2000
"""Beyond this, those that were measured longest ago are deleted."""


@dataclass(frozen=True)
class Verdict:
    slower: bool
    text: str
    """Such as `measured 1.51x faster on NVIDIA H100`."""


def _folder() -> Path:
    return platformdirs.user_cache_path("kernelsight") / f"verdicts-{VERSION}"


def last_change() -> object:
    """It differs once a verdict has been added or replaced."""
    return stamp(_folder())


def _code(kernel: Kernel) -> str:
    return machine_code_digest(kernel.binary.cubin, kernel.binary.symbol) if kernel.binary else ""


def same_code(fix: Fix) -> bool:
    return _code(fix.before) == _code(fix.after)


def _path(fix: Fix) -> Path:
    """A fix may change a launch and leave the code as it is, so the blocks that it changes count too."""
    old, new = ({launch.block or () for launch in kernel.launches} for kernel in (fix.before, fix.after))
    identity = _code(fix.before), _code(fix.after), sorted(old - new), sorted(new - old)
    return _folder() / hashlib.sha256(repr(identity).encode()).hexdigest()


def _read(path: Path) -> dict[str, Verdict]:
    """By device, the latest last. A damaged file holds none."""
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        return {device: Verdict(**fields) for device, fields in json.loads(path.read_bytes()).items()}
    return {}


def verdict_for(fix: Fix) -> Verdict | None:
    """That of the local GPU. Where the `arch` setting chose the target, the latest of any GPU that ran this code."""
    if not fix.before.binary or not fix.after.binary or not _folder().exists():
        return None
    verdicts, device = _read(_path(fix)), fix.before.target.device
    return verdicts.get(device) if device else next(reversed(verdicts.values()), None)


def remember(fix: Fix, device: str, verdict: Verdict) -> None:
    """Raises OSError."""
    path = _path(fix)
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.parent):
        others = {name: each for name, each in _read(path).items() if name != device}
        replace_text(path, json.dumps({name: asdict(each) for name, each in (others | {device: verdict}).items()}))
        for old in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[MAX_VERDICTS:]:
            old.unlink()
