"""`check` answers from its cache only while everything that a result rests on is as it was."""

import asyncio
import json
import os
import pickle
import subprocess
import sys

import pytest

from kernelsight.cli import check
from kernelsight.engine.engine import Engine
from kernelsight.engine.jobs import store
from support.checking import command_line

HALVE = "__global__ void halve(float* a) { a[threadIdx.x] = a[threadIdx.x] * 0.37 + 0.1; }\n"
PROJECT = {
    "kernelsight.toml": 'flags = ["-isystem=site-packages"]\n',
    "site-packages/far.h": "#define FAR 1\n",
    "near.h": "#define NEAR 1\n",
    "k.cu": '#include <far.h>\n#include "near.h"\n'
    "__global__ void k(int* a) { for (int i = 0; i < FAR + NEAR; ++i) a[i * 9] = i; }\n",
    "fill.cuh": "template <int N> __global__ void fill(int* a) { a[N] = N; }\n",
    "sizes.py": "SIZE = 1\n",
    "k.py": 'from numba import cuda\nfrom sizes import SIZE\n@cuda.jit("(int32[::1],)")\ndef k(a):\n'
    "    for i in range(SIZE):\n        a[i * 9] = i\n",
    "lacking.cu": "#include <late.h>\n__global__ void k(int* a) { a[0] = 1; }\n",
}
CHANGES = [
    ("k.cu", "near.h", "#define NEAR 4\n"),
    ("k.cu", "site-packages/far.h", "#define FAR 4\n"),
    ("k.cu", "kernelsight.toml", 'flags = ["-isystem=site-packages", "-G"]\n'),
    ("k.cu", "build/compile_commands.json", '[{"directory": "ROOT", "file": "k.cu", "command": "nvcc -G -c k.cu"}]'),
    ("fill.cuh", "new.cu", '#include "fill.cuh"\nvoid run() { fill<3><<<1, 1>>>(0); }\n'),
    ("k.py", "sizes.py", "SIZE = 4\n"),
    ("lacking.cu", "site-packages/late.h", "\n"),
]


@pytest.fixture
def run(monkeypatch, capsys):
    """Gives the report, and whether any file was analysed for it."""
    analysed, analyse = [], Engine.analyse
    monkeypatch.setattr(Engine, "analyse", lambda *given, **named: analysed.append(1) or analyse(*given, **named))

    def run(path, output="json"):
        analysed.clear()
        asyncio.run(check.run([path], {"arch": "sm_90"}, output, [], False))
        return capsys.readouterr().out, bool(analysed)

    return run


@pytest.mark.parametrize(("checked", "changed", "text"), CHANGES)
def test_a_report_is_kept_until_something_that_it_rests_on_changes(checked, changed, text, checker, run):
    for name, content in PROJECT.items():
        checker.write(name, content)
    path = checker.folder / checked
    first, _ = run(path)
    checker.write("report.json", first)
    assert run(path) == (first, False)
    checker.write(changed, text.replace("ROOT", str(checker.folder)))
    assert run(path)[0] != first


@pytest.mark.parametrize("output", ["text", "sarif", "github"])
def test_a_kept_report_has_its_fixes_in_every_format(output, checker, run):
    first, _ = run(checker.write("k.cu", HALVE), output)
    assert " instructions, " in first.partition("float64-promotion")[2]
    assert run(checker.folder / "k.cu", output) == (first, False)


def test_the_cache_makes_nothing_but_plain_data():
    class Command:
        def __reduce__(self):
            return os.getcwd, ()

    assert pickle.loads(pickle.dumps(Command()))
    store.put(store.key("a command"), Command())
    assert store.get(store.key("a command")) is None


def test_no_fixes_gives_the_same_findings_without_their_fixes(checker):
    path = checker.write("k.cu", HALVE)
    bare, full = (command_line("check", path, "--arch=sm_90", "--format=json", *more) for more in (["--no-fixes"], []))
    (without,), (fixed,) = (json.loads(each.stdout)["files"][0]["findings"] for each in (bare, full))
    assert (bare.returncode, without) == (full.returncode, fixed | {"fixes": []})
    assert fixed["fixes"]
    assert command_line("check", path, "--no-fixes", "--diff").returncode == 2


def test_a_file_is_printed_while_a_later_one_is_still_being_compiled(checker):
    checker.write("a.cu", HALVE)
    checker.write("b.cu", '#define HIDDEN "waiting.h"\n#include HIDDEN\n' + HALVE)
    os.mkfifo(waiting := checker.folder / "waiting.h")
    command = [sys.executable, "-m", "kernelsight", "check", "a.cu", "b.cu", "--arch=sm_90", "--no-fixes"]
    with subprocess.Popen(command, cwd=checker.folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("a.cu:1:")
            assert process.poll() is None
        finally:
            process.kill()
    waiting.unlink()
