"""Has the user's Python parse what ours cannot, if it is the newer one."""

from __future__ import annotations

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kernelsight.model.jobs import ToolError
from kernelsight.model.recent import recent
from kernelsight.toolchain import interpreters, scratch
from kernelsight.toolchain.process import AGENT_FOLDER, Limits, run

_setting: str | None = None


def follow(setting: str | None) -> None:
    """The `python` setting of the latest analysis. Texts are parsed in many places that know no settings."""
    global _setting
    _setting = setting


async def _ask(python: str, text: str) -> dict[str, Any]:
    if (await interpreters.inspect(python)).version <= sys.version_info[:2]:
        return {}
    with scratch.folder() as folder:
        (folder / "text").write_text(json.dumps(text))
        finished = await run([python, "-I", "-S", AGENT_FOLDER / "parse_python.py", folder / "text"], Limits())
    return {} if finished.status else dict(json.loads(finished.output))


@recent(64)
def _answer(python: str, text: str) -> dict[str, Any]:
    with ThreadPoolExecutor(1) as thread:  # the caller's own may be running an event loop
        return thread.submit(asyncio.run, _ask(python, text)).result()


def parsed(text: str) -> dict[str, Any]:
    """What `agent/parse_python.py` prints. Empty if the user's Python is no newer, or does not run."""
    try:
        python = interpreters.users(_setting)
        return _answer(python, text) if python and python != sys.executable else {}
    except (ToolError, ValueError):
        return {}
