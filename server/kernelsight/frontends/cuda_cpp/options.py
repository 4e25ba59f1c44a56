"""All the flags of one compile: the build's, the project's settings, comments, and the user's own."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp import database, flags, project
from kernelsight.frontends.cuda_cpp.builds import scripts
from kernelsight.frontends.cuda_cpp.builds.command import Command
from kernelsight.model.kernel import Problem
from kernelsight.model.text import Source

DEFAULT_FLAGS = "No build flags were found, so nvcc's defaults are assumed."


class Options(NamedTuple):
    flags: list[str]
    notes: list[str]
    problems: list[Problem]
    architectures: tuple[str, ...] = ()
    """Those that the last source of flags to name any compiles for."""


def _of_build(main: Path, context: Context, notes: list[str]) -> Command | None:
    try:
        command = database.command_for(main, context.snapshot)
    except database.DatabaseError as error:
        notes.append(str(error))
        command = None
    if command is None and (command := scripts.command_for(main, context.snapshot)):
        kept, _ = flags.sift(command.words, command.folder)
        shown = " ".join(each for each in flags.settled(kept) if not each.startswith(("-I", "-isystem", "-U")))
        name = os.path.relpath(command.origin, main.parent)
        if shown:
            notes.append(f"Flags were read from the text of {name}, which may give more when it runs: `{shown}`.")
        else:
            notes.append(f"No flags could be read from the text of {name}, so nvcc's defaults are assumed.")
    elif command and command.by_clang:
        notes.append("The build uses clang. These counts are nvcc's with the same flags, and can differ from clang's.")
    return command


def options_for(main: Source, opened: Source, context: Context, command: Command | None = None) -> Options:
    """`opened` is `main` or a header of it. Later sources of flags override earlier ones.

    A `command` stands in for that of the project's build.
    """
    settings, notes = context.settings, list[str]()
    problems: list[Problem] = []
    command = command or _of_build(main.path, context, notes)
    given = flags.sift(command.words, command.folder)[0] if command else []
    named = [flags.architectures(command.words if command else ()), flags.architectures(settings.flags)]
    before = len(given)
    kept, refused = flags.sift(settings.flags, settings.flags_folder or main.path.parent)
    given += kept
    if refused:
        notes.append(f"`{' '.join(refused)}` is not used: a project's settings may give only flags that start nothing.")
    for source in dict.fromkeys((main, opened)):
        kept, problems = flags.from_comments(source)
        given += kept
        named.append(flags.architectures_in_comments(source))
    named.append(flags.architectures(settings.trusted_flags))
    # The command line's paths start at the working folder, and an editor's at the project.
    here, there = (
        flags.normalised(settings.trusted_flags, folder)
        for folder in (Path.cwd(), project.find_root(main.path) or main.path.parent)
    )
    given += (a if a == b or Path(a[a.find("/") :]).exists() else b for a, b in zip(here, there, strict=True))
    if command is None and len(given) == before:
        notes.append(DEFAULT_FLAGS)
    return Options(flags.settled(given), notes, problems, tuple(next(filter(None, reversed(named)), ())))
