"""What `check` and `diff` share: work on many files at once, and errors that end a command."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from kernelsight.cli.paths import shown
from kernelsight.cli.sources import UsageError
from kernelsight.cli.text_report import printable
from kernelsight.gate.baseline import BaselineError
from kernelsight.model.settings import SettingsError
from kernelsight.toolchain.git import GitError

REFUSALS = (UsageError, SettingsError, BaselineError, GitError, OSError)


def refuse(error: BaseException) -> int:
    """Says why the command cannot do its job, and gives the exit code."""
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{shown(Path(error.filename))}: {error.strerror}"
    print(f"kernelsight: {printable(text)}", file=sys.stderr)
    return 2


def collect_garbage_rarely() -> None:
    """At Python's default, collections take much of the time of a large project."""
    gc.freeze()
    gc.set_threshold(50_000)


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[Path | None], None]]:
    """Is told of each file as it begins, and None as one ends."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total)

        def tell(path: Path | None) -> None:
            if path:
                bar.update(task, description=f"compiling {printable(shown(path))}")
            else:
                bar.advance(task)

        yield tell
