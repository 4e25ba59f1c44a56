"""All the flags of one compile: the build's, the project's settings, comments, and the user's own."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp import database, flags, project
from kernelsight.model.kernel import Problem
from kernelsight.model.text import Source

_TORCH = re.compile(r'#\s*include\s*[<"](?:torch|ATen|c10)/')


class Options(NamedTuple):
    flags: list[str]
    notes: list[str]
    problems: list[Problem]


def options_for(main: Source, opened: Source, context: Context) -> Options:
    """`opened` is `main` or a header of it. Later sources of flags override earlier ones."""
    settings, notes = context.settings, []
    problems: list[Problem] = []
    given = ["--expt-relaxed-constexpr"] if _TORCH.search(main.text) else []  # PyTorch's build always adds it
    try:
        given += database.flags_for(main.path, context.snapshot)
    except database.DatabaseError as error:
        notes.append(str(error))
    kept, refused = flags.sift(settings.flags, settings.flags_folder or main.path.parent)
    given += kept
    if refused:
        notes.append(f"`{' '.join(refused)}` is not used: a project's settings may give only flags that start nothing.")
    for source in dict.fromkeys((main, opened)):
        kept, problems = flags.from_comments(source)
        given += kept
    # The command line's paths start at the working folder, and an editor's at the project.
    here, there = (
        flags.normalised(settings.trusted_flags, folder)
        for folder in (Path.cwd(), project.find_root(main.path) or main.path.parent)
    )
    given += (a if a == b or Path(a[a.find("/") :]).exists() else b for a, b in zip(here, there, strict=True))
    return Options(flags.settled(given), notes, problems)
