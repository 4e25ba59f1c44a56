"""Warm child interpreters. Each request gets a socket of its own, and closing that socket kills its compile."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import socket
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from kernelsight.agent.messages import Greeting, Reply
from kernelsight.model.jobs import AgentJob, Result, ToolError, ToolMissingError
from kernelsight.toolchain import cures, interpreters, scratch
from kernelsight.toolchain.backoff import LONGEST_SECONDS, Backoff
from kernelsight.toolchain.process import AGENT_FOLDER, MAX_OUTPUT, Limits, channel, deadline, killed, spawn

START_SECONDS = 120
IDLE_SECONDS = 600

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "CUDA_CACHE_DISABLE": "1",  # a hit in NVRTC's own cache has no ptxas log
    "NUMBA_ENABLE_CUDASIM": "0",
    "NUMBA_DISABLE_JIT": "0",
    "OPENBLAS_NUM_THREADS": "1",  # the agent forks, so it must have no threads
    "PYTHONHASHSEED": "0",
}


def _greeting(line: bytes) -> Greeting | None:
    with contextlib.suppress(ValueError):
        match json.loads(line):
            case {"compiler": str(compiler)}:
                return Greeting(compiler=compiler)
            case {"error": str(error)}:
                return Greeting(error=error)
    return None


def _result(reply: Reply, compiler: str, limits: Limits) -> Result:
    if "signal" in reply:
        raise killed(compiler, reply["signal"], limits)
    if "unknown_target" in reply:
        raise ToolMissingError(f"{compiler} does not know {reply['unknown_target']}")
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


class Agent:
    """One interpreter that has imported one compiler library. It exits when it has had no work for a while."""

    def __init__(
        self, library: str, python: str, memory: int, idle_seconds: float, crashed: Callable[[str], None]
    ) -> None:
        self.library, self.python = library, python
        self.installation = interpreters.last_seen(python)
        self.greeting: asyncio.Future[Greeting] = asyncio.get_running_loop().create_future()
        self._idle_seconds, self._crashed = idle_seconds, crashed
        self._users, self._stopping = 0, False
        self.error_type = ToolError
        """Of its last failure."""
        self._import_raised = False
        self._unusable: tuple[str, float] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._control, self._theirs = channel()
        self.life = asyncio.create_task(self._live(memory))
        self.life.add_done_callback(self._ended)

    @property
    def alive(self) -> bool:
        return not (self._stopping or self.life.done())

    async def _live(self, memory: int) -> None:
        descriptor = self._theirs.fileno()
        command = [self.python, "-P", str(AGENT_FOLDER / "__main__.py"), self.library, str(descriptor)]
        with scratch.folder() as folder:
            env = _ENVIRONMENT | {"TMPDIR": str(folder)}
            async with spawn(command, memory=memory, cwd=folder, env=env, pass_fds=[descriptor], quiet=True) as process:
                self._theirs.close()
                self._control.setblocking(False)
                if greeting := _greeting(await asyncio.get_running_loop().sock_recv(self._control, 1 << 16)):
                    self._import_raised = "error" in greeting
                    self.greeting.set_result(greeting)
                    await process.wait()

    def _ended(self, life: asyncio.Task[None]) -> None:
        self._control.close()
        self._theirs.close()
        why = f" ({error})" if not life.cancelled() and (error := life.exception()) else ""
        if not self.greeting.done():
            self.greeting.set_result({"error": f"{self.python} ended while it imported {self.library}{why}"})

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users += 1
        if self._timer:
            self._timer.cancel()
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._timer = asyncio.get_running_loop().call_later(self._idle_seconds, self.stop)

    def _failure(self, why: str, kind: type[ToolError] = ToolError) -> ToolError:
        """Ends the agent. However many requests it takes with it, that is one crash."""
        if not self._stopping:
            self._crashed(why)
        self.stop()
        self.error_type = kind
        if self._import_raised:
            self._unusable = why, time.monotonic() + LONGEST_SECONDS
        return kind(why)

    def refuse_if_unusable(self) -> None:
        """An import that has raised will raise again, unless something has been installed since."""
        if self._unusable and self.installation is interpreters.last_seen(self.python):
            why, until = self._unusable
            if time.monotonic() < until:
                raise ToolMissingError(why)

    async def ready(self) -> str:
        """The name and version of the compiler. Raises ToolError if the library cannot be used."""
        with self._in_use():
            if not self.greeting.done():
                await asyncio.wait([self.greeting], timeout=START_SECONDS)
            if not self.greeting.done():
                raise self._failure(f"importing {self.library} was stopped after {START_SECONDS} s")
            greeting = self.greeting.result()
            if "compiler" not in greeting:
                raise self._failure(*await self._advice(greeting["error"]))
            return greeting["compiler"]

    async def _advice(self, error: str) -> tuple[str, type[ToolError]]:
        try:
            return str(await cures.unusable_library(self.library, self.python, error)), ToolMissingError
        except ToolError as broken:
            return str(broken), ToolError

    async def ask(self, request: str, limits: Limits) -> Result:
        with self._in_use():
            compiler = await self.ready()
            try:
                async with deadline(compiler, limits):
                    return _result(json.loads(await self._exchange(request)), compiler, limits)
            except (OSError, ValueError, TypeError, AttributeError):
                raise self._failure(f"{compiler} ended without an answer") from None

    async def _exchange(self, request: str) -> bytes:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            reader, writer = await asyncio.open_unix_connection(sock=ours, limit=MAX_OUTPUT)
            try:
                writer.write(request.encode() + b"\n")
                return await reader.readline()
            finally:
                writer.transport.abort()

    def stop(self) -> None:
        if not self._stopping:  # a second cancel would cut short the wait for its processes
            self._stopping = True
            self.life.cancel()

    async def close(self) -> None:
        self.stop()
        await asyncio.wait([self.life])


class AgentPool:
    """Starts an agent when its library is first needed, and again after it has ended or its packages have changed."""

    def __init__(self, idle_seconds: float = IDLE_SECONDS) -> None:
        self._idle_seconds = idle_seconds
        self._agents: dict[tuple[str, str, int], Agent] = {}
        self._living: set[Agent] = set()
        self._backoff = Backoff()

    def get(self, library: str, limits: Limits, python: str = sys.executable) -> Agent:
        """Raises ToolError while one that keeps crashing is left alone."""
        key = library, python, limits.memory
        agent, now = self._agents.get(key), interpreters.last_seen(python)
        if agent and agent.installation and now and agent.installation.packages != now.packages:
            agent.stop()
            self._backoff.succeeded(key)
        if agent and agent.alive:
            return agent
        if agent:
            agent.refuse_if_unusable()
        if refusal := self._backoff.refusal(key):
            raise (agent.error_type if agent else ToolError)(refusal)
        new = self._agents[key] = Agent(*key, self._idle_seconds, partial(self._backoff.failed, key))
        self._living.add(new)
        new.life.add_done_callback(lambda _: self._living.discard(new))
        return new

    async def run(self, job: AgentJob, limits: Limits) -> Result:
        agent = self.get(job.library, limits, job.python)
        with self._backoff.attempt(hash((job, limits))):
            result = await agent.ask(job.request, limits)
        self._backoff.succeeded((job.library, job.python, limits.memory))
        return result

    async def close(self) -> None:
        await asyncio.gather(*(agent.close() for agent in self._living))
