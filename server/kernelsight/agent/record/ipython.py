"""Code that IPython runs from a cell. Jupyter does not tell it which notebook that is in."""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any

from ..messages.record import NotedCell

_CELL = re.compile(r"^<ipython-input-|/ipykernel_\d+/")
_TIMED = ("<timed exec>", "<timed eval>", "<magic-timeit>")
"""The file names of code under `%%time` and `%%timeit`, whose text IPython does not keep."""


def _shell() -> Any:
    find = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return find() if find else None


def is_cell(file: str) -> bool:
    """IPython makes up a file name for each cell."""
    return _shell() is not None and (file in _TIMED or bool(_CELL.search(file)))


def noted(file: str) -> NotedCell:
    history = _shell().history_manager
    return NotedCell(code="".join(linecache.getlines(file)), inputs=list(history.input_hist_raw[1:]) if history else [])
