"""However the program ends, and in the middle of a compile, it leaves no process and no temporary file."""

import asyncio
import os
import signal
import sys

import pytest

from kernelsight.toolchain.process import Limits, run
from support import runaways
from support.processes import alive, descendants, until


async def compiling(pid, agent=False):
    """Every descendant, once nvcc is at work, and an agent has started if one is wanted."""

    def found():
        children = descendants(pid)
        lines = "\n".join(children.values())
        return "cicc --" in lines and ("agent/__main__.py" in lines or not agent) and children

    return await until(found)


async def nothing_is_left(processes, scratch):
    await until(lambda: not any(map(alive, processes)), patience=30)
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("way", ["shutdown", "disconnect", "SIGTERM", "SIGINT", "SIGKILL"])
async def test_a_server_that_ends_leaves_nothing(launch, scratch, way):
    editor = await launch()
    editor.open("k.cu", runaways.INLINING)
    editor.open("k.py", runaways.in_cupy(runaways.INLINING))
    children = await compiling(editor.pid, agent=True)
    assert list(scratch.iterdir())
    if way == "shutdown":
        await editor.client.shutdown_session()
    elif way == "disconnect":
        editor.client._server.stdin.close()
    else:
        os.kill(editor.pid, getattr(signal, way))
    await nothing_is_left([editor.pid, *children], scratch)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_check_leaves_nothing(tmp_path, scratch, number):
    (tmp_path / "k.cu").write_text(runaways.INLINING)
    check = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "kernelsight", "check", "--arch=sm_90", tmp_path / "k.cu"),
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=asyncio.subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    children = await compiling(check.pid)
    check.send_signal(number)
    _, said = await check.communicate()
    assert check.returncode in (-number, 128 + number)
    assert b"Traceback" not in said
    await nothing_is_left(children, scratch)


@pytest.mark.parametrize("turns", range(2, 6))
async def test_a_child_is_killed_even_if_it_is_cancelled_while_it_starts(tmp_path, turns):
    started = tmp_path / "started"
    os.mkfifo(started)
    task = asyncio.create_task(run(["/bin/sh", "-c", f'echo $$ > "{started}"; exec sleep 600'], Limits(600)))
    for _ in range(turns):
        await asyncio.sleep(0)
    pid = int(started.read_text())  # holds up the loop, as a busy machine would
    task.cancel()
    await until(lambda: task.done() and not alive(pid), patience=20)
