"""A project as it was at a git revision, read from the repository and laid over the working tree in memory.

Its files keep their paths, so a kernel that has not changed is the same job for the compiler, and is in the cache.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsight.model.snapshot import Snapshot, decoded
from kernelsight.model.text import Source
from kernelsight.toolchain import git


class Revision(NamedTuple):
    name: str
    commit: str
    snapshot: Snapshot
    changed: frozenset[Path]
    """The files that differ in the working tree, or are in only one of the two."""
    submodules: Sequence[Path]
    """Those that differ, and are seen as they are in the working tree."""


def read_revision(root: Path, name: str, now: Snapshot) -> Revision:
    """Raises GitError."""
    if (commit := git.commit_of(root, name)) is None:
        raise git.GitError(f"`{name}` is no revision of {root}, nor a path")
    differences, overlays = git.differences(root, commit), {}
    for path, content in differences.contents.items():
        old, new = decoded(path, content), now.peek(path)
        # git may check out a file with other line ends than it stores.
        if new is None or old.text.replace("\r\n", "\n") != new.text.replace("\r\n", "\n"):
            overlays[path] = old
    for link in git.links(root):
        target = Path(os.path.realpath(link))
        for old in [each for path, each in overlays.items() if path.is_relative_to(target)]:
            path = link / old.path.relative_to(target)
            overlays[path] = Source(path, old.text)
    changed = frozenset([*overlays, *differences.added])
    return Revision(name, commit, Snapshot(overlays, differences.added), changed, differences.submodules)
