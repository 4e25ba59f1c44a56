"""Started by path in any interpreter: `python __main__.py LIBRARY SOCKET`. Kernelsight need not be installed there."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("kernelsight_agent", Path(__file__).with_name("__init__.py"))
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("kernelsight_agent.forks").serve(sys.argv[1], int(sys.argv[2]))
