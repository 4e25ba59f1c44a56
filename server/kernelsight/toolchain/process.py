"""The one way to start a child: in its own process group, under a memory cap, and tied to our life."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import signal
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelsight.model.jobs import ToolError

AGENT_FOLDER = Path(__file__).parents[1] / "agent"
MAX_OUTPUT = 256 << 20

# Standard input is a pipe that only we hold open. However we end, the watcher reads its end and kills the group.
_SUPERVISOR = """
ulimit -c 0
[ "$1" = 0 ] || ulimit -v "$1"
shift
exec 9<&0 </dev/null
{ read -r _ <&9; kill -9 0; } >/dev/null 2>&1 &
"$@" 9<&-
status=$?
kill $!
wait
exit $status
"""


@dataclass(frozen=True)
class Limits:
    seconds: float = 30.0
    memory: int = 0
    """MiB of address space for each process; 0 for no cap."""


@dataclass(frozen=True)
class Finished:
    status: int
    output: str
    """Standard output and standard error together."""


def channel() -> tuple[socket.socket, socket.socket]:
    """Our end of a connection, and one to pass to a child: above the descriptors that the supervisor uses."""
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, socket.socket(fileno=fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 10))


@contextlib.asynccontextmanager
async def spawn(
    command: Sequence[str | Path],
    *,
    memory: int,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
    quiet: bool = False,
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Start a child. Leaving the block kills it and all that it started."""
    theirs, ours = os.pipe()
    # Cancelled half way, asyncio would kill only the supervisor, and then wait for the child to end by itself.
    starting = asyncio.create_task(
        asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _SUPERVISOR, "kernelsight", str(memory << 10), *command),
            stdin=theirs,
            stdout=asyncio.subprocess.DEVNULL if quiet else asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            pass_fds=pass_fds,
            start_new_session=True,
        )
    )
    starting.add_done_callback(lambda _: os.close(theirs))
    try:
        yield await asyncio.shield(starting)
    finally:
        os.close(ours)
        process = await asyncio.shield(starting)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()


async def run(
    command: Sequence[str | Path], limits: Limits, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Finished:
    """Run a child to its end. Cancelling kills it. Raises ToolError if it is killed or passes a limit."""
    name = Path(command[0]).name
    output = bytearray()
    async with deadline(name, limits), spawn(command, memory=limits.memory, cwd=cwd, env=env) as process:
        assert process.stdout
        while chunk := await process.stdout.read(1 << 20):
            output += chunk
            if len(output) > MAX_OUTPUT:
                raise ToolError(f"{name} was stopped after printing {MAX_OUTPUT >> 20} MiB")
        status = await process.wait()
    if 128 < status < 128 + signal.SIGRTMIN or status < 0:
        raise killed(name, abs(status) % 128, limits)
    return Finished(status, output.decode(errors="replace"))


@contextlib.asynccontextmanager
async def deadline(name: str, limits: Limits) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limits.seconds):
            yield
    except TimeoutError:
        raise ToolError(f"{name} was stopped after {limits.seconds:g} s (the `timeout` setting)") from None


def killed(name: str, number: int, limits: Limits) -> ToolError:
    cap = f"; it may have passed its cap of {limits.memory} MiB (the `memory` setting)" if limits.memory else ""
    return ToolError(f"{name} ended on a signal ({signal.strsignal(number)}){cap}")
