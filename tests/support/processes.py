"""Looks at a process's descendants, through /proc."""

import asyncio
import contextlib
from pathlib import Path


def descendants(pid):
    """The command line of each living descendant, by its id."""
    parents, commands = {}, {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                commands[int(folder.name)] = (
                    (folder / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
                )
                parents[int(folder.name)] = int(parent)
    found = [pid]
    for each in found:
        found += (child for child, parent in parents.items() if parent == each)
    return {each: commands[each] for each in found[1:]}


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


async def until(condition, patience=120):
    """The first true result of a condition on processes, which send no event to wait for."""
    async with asyncio.timeout(patience):
        while not (result := condition()):
            await asyncio.sleep(0.02)
    return result
