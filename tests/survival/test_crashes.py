"""A compiler or agent that fails costs one diagnostic, and the next edit works."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kernelsight.model.jobs import AgentJob, ToolError
from kernelsight.toolchain import tools
from kernelsight.toolchain.agents import AgentPool
from kernelsight.toolchain.backoff import FIRST_SECONDS, LONGEST_SECONDS, TRIES, Backoff
from kernelsight.toolchain.process import Limits
from support import runaways
from support.processes import alive, descendants, until

KERNEL = 'extern "C" __global__ void endless(int* a) { *a = 0 /* end */; }\n'
MISDEEDS = {
    "kill -9 $$": "ended on a signal",
    "kill -SEGV $$": "Segmentation fault",
    "echo 'cc1plus: out of memory allocating 65536 bytes'; exit 1": "`memory` setting",
    r"printf '\377\376\000\033[2J rubbish'; exit 3": "rubbish",
    "exit 1": "named no error",
    "exit 0": "no cubin",
    r"printf '\177ELF\002\001\001 rubbish' > output; exit 0": "no cubin",
    "yes rubbish": "was stopped after printing",
}


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
async def faulty(launch, tmp_path):
    """An editor whose nvcc first runs the script `misdeed`."""
    misdeed = script(tmp_path / "misdeed", "")
    nvcc = script(tmp_path / "bin/nvcc", f'[ "$1" = --version ] || . "{misdeed}"\nexec "{tools.find("nvcc")}" "$@"')
    editor = await launch(PATH=f"{nvcc.parent}:{os.environ['PATH']}", CUDA_PATH="", CUDA_HOME="")
    editor.open("k.cu", KERNEL)
    return editor, misdeed


async def edited(editor, name="k.cu"):
    editor.replace(name, "/* end */", "+ 1 /* end */")
    return await editor.reach(name)


async def test_a_compiler_that_dies_or_prints_rubbish(faulty):
    editor, misdeed = faulty
    for text, words in MISDEEDS.items():
        misdeed.write_text(text)
        (diagnostic,) = await edited(editor)
        assert (diagnostic.code, diagnostic.range) == ("tool-error", editor.range("k.cu", "endless")), text
        assert words in diagnostic.message and diagnostic.message.isprintable() and len(diagnostic.message) < 400
    misdeed.write_text("")
    assert await edited(editor) == []
    assert "registers" in await editor.hover("k.cu", "endless")


async def test_a_compile_that_crashes_again_and_again_is_left_alone_until_the_code_changes(faulty, tmp_path):
    editor, misdeed = faulty
    misdeed.write_text(f'echo >> "{tmp_path}/runs"; kill -SEGV $$')
    await edited(editor)
    for _ in range(20):
        runs = (tmp_path / "runs").read_text()
        editor.replace("k.cu", "/* end */", "/* end *//* more */")
        (diagnostic,) = await editor.reach("k.cu")
        if "times in a row" in diagnostic.message:
            break
    assert "times in a row" in diagnostic.message and "Segmentation fault" in diagnostic.message
    assert (tmp_path / "runs").read_text() == runs
    misdeed.write_text("")
    assert await edited(editor) == []


def interpreters(pid):
    """The agent, then its forks."""
    found = descendants(pid).items()
    return [each for each, line in found if "agent/__main__.py cupy" in line and not line.startswith("/bin/sh")]


async def test_an_agent_or_its_fork_is_killed(launch):
    editor = await launch()
    editor.open("k.py", runaways.in_cupy(KERNEL))
    assert await editor.reach("k.py") == []
    for victim, words in ((1, "ended on a signal"), (0, "ended without an answer")):
        await until(lambda: len(interpreters(editor.pid)) == 1)
        editor.replace("k.py", KERNEL, runaways.TEMPLATES)
        busy = await until(lambda: len(found := interpreters(editor.pid)) > 1 and found)
        os.kill(busy[victim], signal.SIGKILL)
        (diagnostic,) = await editor.reach("k.py")
        assert diagnostic.code == "tool-error" and words in diagnostic.message
        editor.replace("k.py", runaways.TEMPLATES, KERNEL.replace("*a", f"a[{victim + 1}]"))
        assert await editor.reach("k.py") == []
        assert not alive(busy[victim])
        editor.replace("k.py", f"a[{victim + 1}]", "*a")
        await editor.reach("k.py")


@pytest.fixture
async def pool():
    pool = AgentPool(idle_seconds=0.2)
    yield pool
    await pool.close()


def agent_that_answers(path, greeting, reply):
    """It stands in for Python, and speaks the agent's protocol as far as it is told to."""
    path.write_text(f"""#!{sys.executable} -S
import os, socket, sys
control = socket.socket(fileno=int(sys.argv[-1]))
with open(__file__ + ".starts", "a") as starts:
    print(os.getpid(), file=starts)
control.sendall({greeting!r} or os.abort())
while descriptors := socket.recv_fds(control, 1, 1)[1]:
    with socket.socket(fileno=descriptors[0]) as channel:
        channel.recv(100)
        channel.sendall({reply!r})
""")
    path.chmod(0o755)
    return AgentJob("nvrtc", "{}", str(path))


def starts(job):
    return list(map(int, Path(f"{job.python}.starts").read_text().split()))


HELLO = b'{"compiler": "fake 1.0"}\n'


@pytest.mark.parametrize("rubbish", [b"\xff\x00\n", b"42\n", b'{"cubin": 7, "compiler": []}\n', b'{"cubin": "a"}\n'])
async def test_an_agent_that_talks_rubbish(pool, tmp_path, rubbish):
    for name, greeting, reply in (("early", rubbish, b""), ("late", HELLO, rubbish)):
        with pytest.raises(ToolError):
            await pool.run(agent_that_answers(tmp_path / name, greeting, reply), Limits())


async def test_an_agent_that_keeps_crashing_is_not_started_for_each_edit(pool, tmp_path):
    job = agent_that_answers(tmp_path / "python", b"", b"")
    for edit in range(TRIES + 5):
        with pytest.raises(ToolError) as raised:
            await pool.run(replace(job, request=str(edit)), Limits())
    assert "times in a row" in str(raised.value)
    assert len(starts(job)) == TRIES


async def test_an_idle_agent_exits_and_the_next_job_starts_another(pool, tmp_path):
    job = agent_that_answers(tmp_path / "python", HELLO, b'{"log": "done"}\n')
    for count in range(1, TRIES + 3):
        assert (await pool.run(job, Limits())).log == "done"
        assert len(starts(job)) == count
        await until(lambda: not alive(starts(job)[-1]))


def test_the_pause_doubles_up_to_a_bound_and_a_success_ends_it():
    now, pauses = 0, []
    backoff = Backoff(lambda: now)
    for _ in range(TRIES + 9):
        backoff.failed("job", "it crashed")
        then = now
        while backoff.refusal("job"):
            assert backoff.refusal("another") is None
            now += 1
        pauses.append(now - then)
    assert pauses[: TRIES + 1] == [*[0] * (TRIES - 1), FIRST_SECONDS, 2 * FIRST_SECONDS]
    assert pauses[-1] == LONGEST_SECONDS
    backoff.succeeded("job")
    backoff.failed("job", "it crashed")
    assert backoff.refusal("job") is None
