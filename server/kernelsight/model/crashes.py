"""Our own exceptions as data: one costs only what depends on it, and never reads as a clean result."""

from __future__ import annotations

import logging

from kernelsight.model.findings import TOOL_ERROR, Finding
from kernelsight.model.text import Span

log = logging.getLogger(__name__)


def crashed(what: str, span: Span, error: BaseException, kernel: str = "") -> Finding:
    """Logs the traceback. `what` names the work, as in `the rule dead-code`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    log.error("%s failed on %s", what, kernel or span.path, exc_info=error)
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    subject = f"`{kernel}`" if kernel else "This file"
    message = f"{subject} was not fully checked: {what} failed ({cause}). The log has the details."
    return Finding(TOOL_ERROR, "warning", span, message, kernel=kernel)
