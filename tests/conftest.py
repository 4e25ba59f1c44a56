import asyncio
import os
import sys

import pytest
import pytest_lsp
from hypothesis import settings

from kernelsight.toolchain.gpu import detect_target
from support.checking import TRACEBACK, Checker
from support.editor import Editor

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if marked and asyncio.run(detect_target()).origin != "gpu":
        for item in marked:
            item.add_marker(pytest.mark.skip(reason="no GPU"))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        if "KERNELSIGHT_TEST_SET" not in os.environ:  # the developer's spare tools would know more targets
            patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def _no_logged_exception(request, caplog):
    yield
    logged = [record for when in ("setup", "call") for record in caplog.get_records(when) if record.exc_info]
    if not request.node.get_closest_marker("logs_exceptions"):
        assert not logged, logged[0].exc_text


@pytest.fixture(scope="session")
def _warm():
    """One engine for all tests, so that numba is imported once."""
    loop = asyncio.new_event_loop()
    engine = Checker.new_engine()
    yield loop, engine
    loop.run_until_complete(engine.close())
    loop.close()


@pytest.fixture
def checker(_warm, tmp_path):
    return Checker(*_warm, tmp_path)


@pytest.fixture
async def editor(tmp_path, capfd):
    """A real LSP client on a real server. Call `await editor.start()` first."""
    config = pytest_lsp.ClientServerConfig([sys.executable, "-m", "kernelsight", "server"])
    editor = Editor(await config.start(), tmp_path)
    yield editor
    await editor.stop()
    assert TRACEBACK not in (log := capfd.readouterr().err), log
