"""A project's recording on disk, and the arrays that are kept beside it in the user's cache."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

from kernelsight.agent.messages.record import NotedKernel, NotedLaunch
from kernelsight.launches.recording import NAME, parse
from kernelsight.model.snapshot import load
from kernelsight.recording import merging
from kernelsight.recording.merging import Files
from kernelsight.toolchain.files import locked, replace_text

KEPT_BYTES = 8 << 30
"""Beyond this, the arrays that were kept longest ago are deleted."""
_LAUNCH = "launch.json"


def read(project: Path) -> Files:
    """Raises RecordingError and OSError."""
    if not (project / NAME).exists():
        return {}
    text = load(project / NAME).text
    parse(text, project / NAME)
    files: Files = json.loads(text)["files"]
    return files


def save(project: Path, new: Files, fresh: bool = False) -> None:
    """Merge into the recording, in turn with any other process. A recording that cannot be read is left as it is."""
    with locked(project):
        earlier = read(project)
        kept = {} if fresh else {file: kernels for file, kernels in earlier.items() if (project / file).exists()}
        if (files := merging.merged(kept, new)) != earlier:
            replace_text(project / NAME, merging.spelt(files))


def values_folder() -> Path:
    return platformdirs.user_cache_path("kernelsight") / "values"


def _place(file: Path, kernel: NotedKernel, launch: NotedLaunch) -> Path:
    identity: list[object] = [
        str(file.resolve()),
        kernel["kind"],
        kernel["scope"],
        kernel["name"],
        kernel.get("closure"),
    ]
    identity += [kernel["earlier_namesakes"]] if "earlier_namesakes" in kernel else []
    text = json.dumps([identity, merging.launch_key(launch)], sort_keys=True)
    return values_folder() / hashlib.sha256(text.encode()).hexdigest()[:32]


def keep(file: Path, kernel: NotedKernel, contents: Path) -> None:
    """Take over the folder with the arrays of a kernel's one launch. Raises OSError."""
    (launch,) = kernel["launches"]
    (contents / _LAUNCH).write_text(json.dumps(launch))
    place = _place(file, kernel, launch)
    with locked(values_folder()):
        shutil.rmtree(place, ignore_errors=True)
        contents.rename(place)
        total = 0
        for folder in sorted(values_folder().iterdir(), key=os.path.getmtime, reverse=True):
            total += sum(each.stat().st_size for each in folder.iterdir())
            if total > KEPT_BYTES and folder != place:
                shutil.rmtree(folder)


def kept(file: Path, kernel: NotedKernel, launch: NotedLaunch) -> tuple[NotedLaunch, Path] | None:
    """The launch, with the scalars that it had when its arrays were kept, and the folder of those."""
    place = _place(file, kernel, launch)
    with contextlib.suppress(OSError, ValueError):
        return json.loads((place / _LAUNCH).read_bytes()), place
    return None


def scratch(keeping: bool) -> tempfile.TemporaryDirectory[str]:
    """A folder for a run's notes. Arrays are written where they will stay, since /tmp may be small."""
    if keeping:
        values_folder().mkdir(parents=True, exist_ok=True)
    parent = values_folder().parent if keeping else None
    return tempfile.TemporaryDirectory(prefix="kernelsight-record-", dir=parent, ignore_cleanup_errors=True)
