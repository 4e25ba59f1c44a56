"""Warm child interpreters. Each request gets a socket of its own, and closing that socket kills its compile."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import re
import socket
import sys
import tempfile
from pathlib import Path

from kernelsight.agent.messages import Greeting, Reply
from kernelsight.model.jobs import AgentJob, Result, ToolError
from kernelsight.toolchain import interpreters, tools
from kernelsight.toolchain.process import MAX_OUTPUT, Limits, channel, deadline, killed, spawn

AGENT_FOLDER = Path(__file__).parents[1] / "agent"
START_SECONDS = 120

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "CUDA_CACHE_DISABLE": "1",  # a hit in NVRTC's own cache has no ptxas log
    "NUMBA_ENABLE_CUDASIM": "0",
    "NUMBA_DISABLE_JIT": "0",
    "OPENBLAS_NUM_THREADS": "1",  # the agent forks, so it must have no threads
    "PYTHONHASHSEED": "0",
}


class Agent:
    """One interpreter that has imported one compiler library."""

    def __init__(self, library: str, python: str, memory: int) -> None:
        self.library, self.python = library, python
        self.installation = interpreters.last_seen(python)
        self.greeting: asyncio.Future[Greeting] = asyncio.get_running_loop().create_future()
        self._control, theirs = channel()
        self._life = asyncio.create_task(self._live(theirs, memory))

    @property
    def alive(self) -> bool:
        return not self._life.done()

    async def _live(self, theirs: socket.socket, memory: int) -> None:
        command = [self.python, "-P", str(AGENT_FOLDER / "__main__.py"), self.library, str(theirs.fileno())]
        try:
            with theirs, self._control, tempfile.TemporaryDirectory(prefix="kernelsight-") as folder:
                env = _ENVIRONMENT | {"TMPDIR": folder}
                async with spawn(
                    command, memory=memory, cwd=Path(folder), env=env, pass_fds=[theirs.fileno()], quiet=True
                ) as process:
                    theirs.close()
                    self._control.setblocking(False)
                    line = await asyncio.get_running_loop().sock_recv(self._control, 1 << 16)
                    with contextlib.suppress(ValueError):
                        self.greeting.set_result(json.loads(line))
                    await process.wait()
        finally:
            if not self.greeting.done():
                self.greeting.set_result({"error": f"{self.python} ended while it imported {self.library}"})

    async def ready(self) -> str:
        """The name and version of the compiler. Raises ToolError if the library cannot be used."""
        async with deadline(f"importing {self.library}", Limits(START_SECONDS)):
            greeting = await asyncio.shield(self.greeting)
        if "compiler" not in greeting:
            raise ToolError(await self._advice(greeting["error"]))
        return greeting["compiler"]

    async def _advice(self, error: str) -> str:
        numpy, package = (await interpreters.inspect(self.python)).version_of("numpy"), self.library
        if package == "numba" and "numpy" in error.lower() and [*map(int, re.findall(r"\d+", numpy))] >= [2, 5]:
            error, package = f"numba-cuda cannot be imported beside NumPy {numpy}", "numpy<2.5"
        return f"{error}; mend it with: {tools.cure(package, self.python)}"

    async def ask(self, request: str, limits: Limits) -> Result:
        compiler = await self.ready()
        ours, theirs = socket.socketpair()
        try:
            with ours:
                with theirs:
                    socket.send_fds(self._control, [b"."], [theirs.fileno()])
                reader, writer = await asyncio.open_unix_connection(sock=ours, limit=MAX_OUTPUT)
                try:
                    async with deadline(compiler, limits):
                        writer.write(request.encode() + b"\n")
                        reply: Reply = json.loads(await reader.readline())
                finally:
                    writer.transport.abort()
        except (OSError, ValueError):
            await self.close()
            raise ToolError(f"{compiler} ended without an answer") from None
        if "signal" in reply:
            raise killed(compiler, reply["signal"], limits)
        if "fault" in reply:
            raise ToolError(f"{compiler}: {reply['fault']}")
        return Result(
            log=reply.get("log", ""),
            cubin=base64.b64decode(reply.get("cubin", "")),
            ptx=reply.get("ptx", ""),
            compiler=compiler,
            details=reply.get("details", {}),
            dependencies=tuple(map(Path, reply.get("dependencies", ()))),
        )

    def stop(self) -> None:
        self._life.cancel()

    async def close(self) -> None:
        self.stop()
        await asyncio.wait([self._life])


class AgentPool:
    """Starts an agent when its library is first needed, and again after it has ended or its packages have changed."""

    def __init__(self) -> None:
        self._agents: dict[tuple[str, str, int], Agent] = {}
        self._stopped: list[Agent] = []

    def get(self, library: str, limits: Limits, python: str = sys.executable) -> Agent:
        key = library, python, limits.memory
        old, now = self._agents.get(key), interpreters.last_seen(python)
        if old and old.installation and now and old.installation.packages != now.packages:
            old.stop()
            self._stopped.append(self._agents.pop(key))
        if key not in self._agents or not self._agents[key].alive:
            self._agents[key] = Agent(*key)
        return self._agents[key]

    async def run(self, job: AgentJob, limits: Limits) -> Result:
        return await self.get(job.library, limits, job.python).ask(job.request, limits)

    async def close(self) -> None:
        await asyncio.gather(*(agent.close() for agent in (*self._agents.values(), *self._stopped)))
