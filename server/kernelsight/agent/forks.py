"""Imports a library once, then answers each request in a fork, so that no compile can affect the next."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import NoReturn

from .messages import Greeting, Reply


def _send(channel: socket.socket, message: Mapping[str, object]) -> None:
    with contextlib.suppress(OSError):
        channel.sendall(json.dumps(message).encode() + b"\n")


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def _answer(channel: socket.socket, compiler: ModuleType) -> NoReturn:
    try:
        match json.loads(channel.makefile("rb").readline()):
            case {"target": str(arch)}:
                _send(channel, Reply(details={"known": compiler.knows(arch)}))
            case request:
                _send(channel, compiler.handle(request))
    except MemoryError:
        _send(channel, Reply(fault="it ran out of memory (the `memory` setting)"))
    except BaseException as error:
        _send(channel, Reply(fault=_describe(error)))
    finally:
        os._exit(0)


def serve(library: str, descriptor: int) -> None:
    """Serve the package `library`, whose `compiler` module has `start()`, `knows(arch)` and `handle(request)`.

    A name with a dot is that of such a module itself.
    """
    warnings.simplefilter("ignore")
    control = socket.socket(fileno=descriptor)
    try:
        compiler = importlib.import_module(library if "." in library else f".{library}.compiler", __package__)
        greeting = Greeting(compiler=compiler.start())
    except Exception as error:
        _send(control, Greeting(error=f"{library} cannot be used ({_describe(error)})"))
        return
    gc.freeze()  # or the collector would copy every page into each fork
    _send(control, greeting)

    # A fork is over when the server hangs up its channel, or when it ends and so closes its end of a pipe.
    forks: dict[int, tuple[int, socket.socket, int]] = {}
    poll = select.poll()
    poll.register(control, select.POLLIN)
    while True:
        ready = poll.poll()[0][0]
        if ready in forks:
            pid, channel, pipe = forks[ready]
            os.kill(pid, signal.SIGKILL)
            status = os.waitpid(pid, 0)[1]
            if ready == pipe:
                channel.setblocking(False)
                _send(channel, Reply(signal=os.WTERMSIG(status)) if status & 0x7F else Reply(fault="it exited"))
            for each in (channel.fileno(), pipe):
                poll.unregister(each)
                del forks[each]
            channel.close()
            os.close(pipe)
            continue
        descriptors = socket.recv_fds(control, 1, 1)[1]
        if not descriptors:
            return
        channel = socket.socket(fileno=descriptors[0])
        pipe, held = os.pipe()
        if (pid := os.fork()) == 0:
            control.close()
            _answer(channel, compiler)
        os.close(held)
        for each in (channel.fileno(), pipe):
            forks[each] = pid, channel, pipe
            poll.register(each, select.POLLHUP)
