"""`kernelsight record`."""

import typer


def register(app: typer.Typer) -> None:
    """The command is not built yet."""
