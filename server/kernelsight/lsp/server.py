"""Starts the language server."""

from __future__ import annotations

import logging
import sys

from pygls.exceptions import JsonRpcException

from kernelsight.lsp import actions, commands, documents, hover, inline, measure, notebooks, status, views
from kernelsight.lsp.session import Session


def _is_news(record: logging.LogRecord) -> bool:
    """Editors often cancel a request just as it is answered, and a refusal is an answer like any other."""
    refused = isinstance(record.exc_info[1] if record.exc_info else None, JsonRpcException)
    return not refused and "Cancel notification" not in str(record.msg)


def serve() -> None:
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_news)
    sys.setswitchinterval(0.0003)  # analysis runs in threads, and must not hold up a hover
    server = Session()
    for feature in (documents, notebooks, hover, actions, inline, status, views, commands, measure):
        feature.register(server)
    server.start_io()
