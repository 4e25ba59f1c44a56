"""`kernelsight record`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelsight.cli.paths import shown

if TYPE_CHECKING:
    from kernelsight.recording.session import Session


def _summary(session: Session, recording: Path) -> Iterator[str]:
    yield from session.troubles
    count = len(session.kernels)
    if session.unsaved:
        yield f"{shown(recording)} was not written: {session.unsaved}"
    elif count:
        kept = f", and kept the values of {session.kept} launch{'es' * (session.kept > 1)}" if session.kept else ""
        yield f"recorded {count} kernel{'s' * (count > 1)} in {shown(recording)}{kept}"
    elif session.reached:
        yield f"nothing was recorded: no numba or CuPy kernel that is defined under {session.project} was launched"
    else:
        yield "nothing was recorded: the command started no Python 3.11+ that reads PYTHONPATH (-I and -E do not)"


def record(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program to run.")],
    keep_values: Annotated[
        int,
        typer.Option(
            metavar="MIB",
            min=0,
            show_default=False,
            help="Keep the arrays of each launch that has at most this many MiB, in your cache, for `measure`.",
        ),
    ] = 0,
    fresh: Annotated[bool, typer.Option("--fresh", help="Drop what earlier runs recorded.")] = False,
    project: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="The project's folder, if not that of the working folder."),
    ] = None,
) -> None:
    """Run a program, and note the real launches of its numba and CuPy kernels.

    The program's output, signals and exit status pass through.
    """
    from kernelsight.launches.recording import NAME, RecordingError
    from kernelsight.model.snapshot import project_root
    from kernelsight.recording import store
    from kernelsight.recording.session import Session
    from kernelsight.toolchain.foreground import end_like

    folder = (project or project_root(Path.cwd() / NAME) or Path.cwd()).resolve()
    session = Session(folder, keep_values << 20, fresh)
    try:
        store.read(folder)  # a long run should not end in finding that it cannot be saved
        status = session.run(command)
    except RecordingError as error:
        print(f"kernelsight: {error} The command was not run.", file=sys.stderr)
        raise typer.Exit(2) from None
    except OSError as error:
        print(f"kernelsight: {error.filename}: {error.strerror}", file=sys.stderr)
        shell_status = 127 if isinstance(error, FileNotFoundError) else 126
        raise typer.Exit(shell_status if error.filename == command[0] else 2) from None
    for line in _summary(session, folder / NAME):
        print(f"kernelsight: {line}", file=sys.stderr, flush=True)
    raise typer.Exit(end_like(status))


def register(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(record)
