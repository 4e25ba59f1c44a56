"""`kernelsight diff`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelsight.cli import diff_report, running
from kernelsight.cli.sources import Exclusions, UsageError, find_sources, is_searched_for
from kernelsight.engine.analysis import together
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.engine import Engine
from kernelsight.gate.comparison import Comparison, Compiled, both_versions, compare
from kernelsight.gate.revision import Revision, read_revision
from kernelsight.model.snapshot import Snapshot
from kernelsight.toolchain import git


def _understood(arguments: Sequence[str]) -> tuple[Path, str, list[Path]]:
    """The repository, the revision and the paths. The first argument is a path only if it is no revision."""
    last = Path(arguments[-1] if arguments else "").resolve()
    root = git.root_of(last if os.path.lexists(last) else Path.cwd())
    if root is None:
        raise UsageError(f"{last if os.path.lexists(last) else Path.cwd()} is not in a git repository")
    name, paths = "HEAD", list(arguments)
    if paths and (not os.path.lexists(paths[0]) or git.commit_of(root, paths[0])):
        name = paths.pop(0)
    resolved = [Path(each).resolve() for each in paths] or [root]
    if outside := [each for each in resolved if not each.is_relative_to(root)]:
        raise UsageError(f"{outside[0]} is outside the repository {root}")
    return root, name, resolved


def _files(paths: Sequence[Path], revision: Revision, now: Snapshot, overrides: Mapping[str, Any]) -> list[Path]:
    """Those of today, and those that held kernels only at the revision."""
    then = revision.snapshot
    present = [each for each in paths if each.exists() or not any(old.is_relative_to(each) for old in then.overlays)]
    found = [source.path for source in find_sources(present, now, overrides)]
    for path in paths:
        left_out = Exclusions(path, now, overrides)
        under = (each for each in then.overlays if each.is_relative_to(path) and left_out.is_reached(each))
        found += (each for each in under if is_searched_for(each, then))
    for path in found:
        settings_for(path, now, overrides)
    return list(dict.fromkeys(found))


async def _compare(engine: Engine, paths: Sequence[Path], revision: Revision, now: Snapshot) -> Comparison:
    then = revision.snapshot
    gone = [each for each in then.overlays if each not in paths and not each.exists() and is_searched_for(each, then)]
    outside = gone if any(each in revision.changed for each in paths) else []
    paths, slots = [*paths, *outside], asyncio.Semaphore(engine.runner.workers)
    with running.progress(len(paths)) as tell:

        async def of(path: Path) -> tuple[Compiled | None, Compiled | None]:
            async with slots:
                tell(path)
                versions = await both_versions(engine, path, revision, now)
                tell(None)
                return versions

        both = await together(map(of, paths if revision.changed else ()))
    return compare(engine, revision, [old for old, _ in both if old], [new for _, new in both if new], now, outside)


async def run(
    arguments: Sequence[str], overrides: Mapping[str, Any], output: str, only: Sequence[str], exit_code: bool
) -> int:
    engine, now = Engine(overrides), Snapshot()
    engine.other_files, engine.only = False, tuple(only)
    engine.lenient = True  # the change may be the one that mends a setting; today's are checked first
    try:
        root, name, paths = _understood(arguments)
        revision = read_revision(root, name, now)
        comparison = await _compare(engine, _files(paths, revision, now, overrides), revision, now)
    except running.REFUSALS as error:
        return running.refuse(error)
    finally:
        await engine.close()
    diff_report.PRINTERS[output](comparison)
    if comparison.failures or any(each.failed for each in comparison.results):
        return 2
    return 1 if exit_code and any(each.serious for result in comparison.results for each in result.new_findings) else 0
