import os
import sys

import pytest
import pytest_lsp
from lsprotocol import types

from support.editor import Editor
from support.processes import alive


@pytest.fixture
def scratch(tmp_path_factory):
    """The folder for temporary files of the programs that a test starts."""
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture
async def launch(tmp_path, tmp_path_factory, scratch):
    """Starts servers. A fault that one only logs, as it does a rule's, fails the test."""
    log, editors = tmp_path_factory.mktemp("log") / "stderr", []

    async def launch(options=None, capabilities=None, **env):
        command = ["/bin/sh", "-c", 'exec "$@" 2>>"$0"', str(log), sys.executable, "-m", "kernelsight", "server"]
        config = pytest_lsp.ClientServerConfig(command, server_env={**os.environ, "TMPDIR": str(scratch), **env})
        editors.append(editor := Editor(await config.start(), tmp_path))
        for refresh in (types.WORKSPACE_CODE_LENS_REFRESH, types.WORKSPACE_INLAY_HINT_REFRESH):
            editor.client.feature(refresh)(lambda _params: None)
        await editor.start({"arch": "sm_90", **(options or {})}, capabilities)
        return editor

    yield launch
    for editor in editors:
        await (editor.stop() if alive(editor.pid) else editor.client.stop())
    said = log.read_text(errors="replace")
    assert "Traceback" not in said and "ERROR" not in said, said
