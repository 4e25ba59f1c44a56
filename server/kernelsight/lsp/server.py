"""Starts the language server."""

from __future__ import annotations

import gc
import logging
import sys

from kernelsight.lsp import actions, commands, documents, hover, inline, measure, status, views
from kernelsight.lsp.session import Session


def serve() -> None:
    logging.basicConfig(stream=sys.stderr, level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    # Editors often cancel a request just as it is answered, which is no news.
    logging.getLogger("pygls.protocol.json_rpc").addFilter(lambda record: "Cancel notification" not in str(record.msg))
    sys.setswitchinterval(0.001)  # analysis runs in threads, and must not hold up a hover
    server = Session()
    for feature in (documents, hover, actions, inline, status, views, commands, measure):
        feature.register(server)
    gc.freeze()  # or each full collection would walk every imported module, and hold up a hover
    server.start_io()
