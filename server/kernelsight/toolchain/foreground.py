"""Runs the user's own command as their shell would: with our terminal, streams and signals."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

_FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_FROM_KERNEL = 0x80  # SI_KERNEL: the terminal sent it to the whole group, so the command has it already


def run_in_foreground(command: Sequence[str], env: Mapping[str, str], look: Callable[[], None], seconds: float) -> int:
    """Calls `look` every so often, and at the end. The status is negative for a signal. Raises OSError."""
    awaited = _FORWARDED | {signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        process = subprocess.Popen(
            command,
            env={**os.environ, **env},
            close_fds=False,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, before),
        )
        while process.poll() is None:
            came = signal.sigtimedwait(awaited, seconds)
            if came is None:
                look()
            elif came.si_signo in _FORWARDED and came.si_code != _FROM_KERNEL:
                process.send_signal(came.si_signo)
        look()
        while signal.sigtimedwait(awaited, 0):
            pass  # these were meant for the command
        return process.returncode
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def end_like(status: int) -> int:
    """End on the signal that ended the command, if one did. Otherwise the status to exit with."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status
