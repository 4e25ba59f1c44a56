"""The log, on standard error."""

from __future__ import annotations

import logging
from enum import StrEnum


class Level(StrEnum):
    WARNING = "warning"
    INFO = "info"
    DEBUG = "debug"


def start_logging(level: Level) -> None:
    """Libraries stay at `warning`."""
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("kernelsight").setLevel(level.name)
