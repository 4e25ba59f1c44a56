"""Python imports this at start-up, since `kernelsight record` puts its folder first on PYTHONPATH.

Any Python that the command starts comes here, however old, so the syntax is plain.
"""

import contextlib
import importlib
import importlib.util
import sys
from pathlib import Path


def _start(here: Path) -> None:
    spec = importlib.util.spec_from_file_location("kernelsight_agent", here.parents[1] / "__init__.py")
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("kernelsight_agent.record.start").start()


def _chain(here: Path) -> None:
    """Run the `sitecustomize` that this one hides."""
    sys.path[:] = [each for each in sys.path if Path(each) != here]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


with contextlib.suppress(Exception):
    _start(Path(__file__).parent)
_chain(Path(__file__).parent)
