"""A stranger's project can be opened: nothing of it runs, and its text stays text."""

import json
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from kernelsight.cli import github_report, sarif_report, text_report
from kernelsight.model.settings import SettingsError
from kernelsight.views.hover import hover
from kernelsight.views.page import page

PROGRAM = """
import os
import cupy as cp
import numpy as np
from numba import cuda
from helper import SIZE

def touch(*_):
    open(MARK, "w").close()
    os.system(f"touch {MARK}")

MARK = {mark!r}
touch()
np.save(MARK, np.ones(3))
np.ones(3).tofile(MARK)

class Loud:
    touch()

def make(size, unused=touch()):
    touch()
    @cuda.jit("void(float32[::1])")
    def made(a: touch()):
        a[0] = size
    return made

kernel = make(SIZE)
SOURCE = 'extern "C" __global__ void raw(int* a) {{ *a = 1; }}'
raw = cp.RawKernel(SOURCE, "raw", backend="nvcc", options=("-ccbin", {tool!r}, "-Xcompiler=-wrapper," + {tool!r}))

if __name__ == "__main__":
    touch()
""".replace("{MARK}", "{{MARK}}")


async def test_opening_a_project_runs_neither_its_code_nor_the_programs_that_it_names(launch, tmp_path):
    mark, tool = tmp_path / "ran.npy", tmp_path / "tool"
    tool.write_text(f"#!/bin/sh\ntouch {mark}\n")
    tool.chmod(0o755)
    for name in ("helper", "sitecustomize", "numba", "cupy", "json", "conftest", "setup"):
        (tmp_path / f"{name}.py").write_text(f"SIZE = 4\nopen({str(mark)!r}, 'w')\n")
    flags = [f"-ccbin={tool}", f"-Xcompiler=-wrapper,{tool}", f"-DA=$({tool})", f"-I`{tool}`", f"-O2;{tool}"]
    (tmp_path / "kernelsight.toml").write_text(f"flags = {json.dumps(flags)}\n")
    entry = {"directory": str(tmp_path), "file": "k.cu", "arguments": [str(tool), *flags]}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    editor = await launch()
    editor.open("k.py", PROGRAM.format(mark=str(mark), tool=str(tool)))
    editor.open("k.cu", f"// kernelsight: flags -ccbin {tool}\n__global__ void plain(int* a) {{ *a = 2; }}\n")
    (refusal,), _ = await editor.reach("k.cu"), await editor.reach("k.py")
    assert "is not used" in refusal.message
    for name, needle in (("k.py", "made(a"), ("k.py", "raw(int"), ("k.cu", "plain")):
        assert "registers" in await editor.hover(name, needle)
    assert not mark.exists()


def test_a_project_cannot_choose_the_interpreter(checker):
    checker.write("kernelsight.toml", 'python = "./tool"\n')
    with pytest.raises(SettingsError, match="names a program"):
        checker.report("k.py", "from numba import cuda\n")


MARKUP = "` <img src=x> [go](command:run) **b** {0} %0A \x1b[2J\n::error::injected\n# h"


@pytest.fixture
def report(checker):
    """Markup in a kernel's name, in a signature, in a note, and in a compiler's message."""
    failing = 'extern "C" __global__ void k() { static_assert(false, ' + json.dumps(MARKUP.replace("\x1b", "")) + "); }"
    text = f"""import cupy as cp
cp.RawKernel({failing!r}, "k")
cp.RawKernel('extern "C" __global__ void __b__(int* a) {{ *a = 1; }}', "__b__", options=({"-" + MARKUP!r},))
cp.RawKernel('extern "C" __global__ void other() {{}}', {MARKUP!r})
cp.RawKernel(input(), {MARKUP!r})
"""
    found = checker.report("<b>,a:b.py", text.encode())
    assert any(each.name == MARKUP for each in found.kernels)
    assert any(each.binary and "<img" in each.notes[0] for each in found.kernels if each.notes)
    assert any("<img" in each.message for each in found.findings)
    return found


def tags(html):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _attributes: found.add(tag)
    parser.feed(html)
    return found


def test_names_and_messages_stay_text_in_hovers_and_the_report(report):
    for kernel in report.kernels:
        rendered = MarkdownIt().render(hover(report, kernel.span.start).markdown)
        assert tags(rendered) <= {"p", "code", "strong", "ul", "li", "hr"}
        assert "<strong>b</strong>" not in rendered
        assert tags(page(kernel)).isdisjoint({"img", "a", "b", "script"})


def test_names_and_messages_stay_text_in_the_command_s_output(report, capsys):
    github_report.show([report])
    lines = capsys.readouterr().out.splitlines()
    assert lines and all(re.match(r"::(error|warning|notice) file=[^:,]+,line=\d+,", line) for line in lines)
    text_report.show([report])
    text = capsys.readouterr().out
    assert "injected" in text and "\x1b[2J" not in text and "\n::error" not in text
    sarif_report.show([report])
    (run,) = json.loads(capsys.readouterr().out)["runs"]
    said = [*run["results"], *run["invocations"][0]["toolExecutionNotifications"]]
    texts = " ".join(each["message"]["text"] for each in said)
    assert r"\[go\](command:run)" in texts and "[go](" not in texts and "{0}" not in texts.replace("{{0}}", "")
