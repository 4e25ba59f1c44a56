"""A program written against a release keeps working: each of its names imports, and takes the same arguments."""

import functools
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = [line.split() for file in Path(__file__).parent.glob("api-*.txt") for line in file.read_text().splitlines()]
"""A module, then its public names, each with its parameters."""


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line[0])
def test_each_released_name_imports_and_takes_its_arguments(line):
    module = importlib.import_module(line[0])
    for entry in line[1:]:
        name, called, listed = entry.rstrip(")").partition("(")
        found = functools.reduce(getattr, name.split("."), module)
        if called:
            found = getattr(found, "__wrapped__", found)
            parameters = [
                each
                for each in inspect.signature(found).parameters.values()
                if each.name != "self" and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            ]
            old = listed.split(",") if listed else []
            assert [each.name for each in parameters[: len(old)]] == old, entry
            assert all(each.default is not each.empty for each in parameters[len(old) :]), entry


def test_a_moved_module_is_the_same_object_in_every_way_of_importing_it():
    program = (
        "import kernelsight.engine.measuring.inputs, kernelsight.measuring.inputs as new\n"
        "from kernelsight.engine import summary\n"
        "from kernelsight.engine.history import Shown\n"
        "import kernelsight.views.summary, kernelsight.engine.editing.history as history\n"
        "assert kernelsight.engine.measuring.inputs is new and new.__name__ == 'kernelsight.measuring.inputs'\n"
        "assert summary is kernelsight.views.summary and Shown is history.ShownKernel\n"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
