"""What nvcc adds to the symbols of PTX."""

from __future__ import annotations

import re


def without_file_prefix(symbol: str) -> str:
    """In relocatable code, the symbol of a `static` name starts with a mark of its file."""
    private = re.match(r"__nv_static_(\d+)_", symbol)
    return symbol[private.end() + int(private[1]) + 1 :] if private else symbol
