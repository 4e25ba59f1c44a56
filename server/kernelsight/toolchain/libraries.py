"""Which interpreter's library compiles for a target: the user's if it can, and else one of ours, labelled."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from kernelsight.agent.messages import TargetQuestion
from kernelsight.model.jobs import AgentJob, Result, ToolMissingError
from kernelsight.toolchain import cures, interpreters, packages


class Choice(NamedTuple):
    python: str
    compiler: str
    notes: tuple[str, ...]
    """Why it is not the user's."""
    replaces_broken: bool = False
    """The user has the library, but it cannot be used."""


async def _stand_ins(library: str) -> list[str]:
    """Kernelsight's own interpreter, then those of `kernelsight install`, if they have the library."""
    spares = (packages.spare_python(cuda) for cuda in sorted(packages.TARGETS, reverse=True))
    pythons = [sys.executable, *(str(each) for each in spares if each.exists())]
    return [each for each in pythons if interpreters.MODULES[library] in (await interpreters.inspect(each)).modules]


async def choose(run: Callable[[AgentJob], Awaitable[Result]], setting: str | None, library: str, arch: str) -> Choice:
    """Each library is asked by a test compile, which `run` may answer from its cache. Raises ToolError."""
    question = json.dumps(TargetQuestion(target=arch))
    first, notes = await interpreters.choose(setting, library)
    unusable, answer = None, Result()
    try:
        answer = await run(AgentJob(library, question, first))
    except ToolMissingError as error:
        unusable = error
    if unusable is None and answer.details.get("known") is not False:
        return Choice(first, answer.compiler, notes)

    title = interpreters.TITLES[library]
    if unusable is None:
        why = f"{answer.compiler} does not know {arch}"
    elif await cures.suits(arch, first):
        why = str(unusable)
    else:  # mending it would not help
        why, unusable = f"no {title} for {arch} was found", None
    for python in (each for each in await _stand_ins(library) if each != first):
        with contextlib.suppress(ToolMissingError):
            other = await run(AgentJob(library, question, python))
            if other.details.get("known"):
                whose = "own" if python == sys.executable else "spare"
                note = f"Compiled with Kernelsight's {whose} {title}, not that of {first}: {why}"
                note += "" if unusable else "."  # a command ends that one
                return Choice(python, other.compiler, (note,), bool(unusable) and first != sys.executable)
    raise unusable or await cures.unknown_target(library, arch, why, first)
