"""The three commands that nvcc would run to make a cubin."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from string import Template
from typing import NamedTuple

from kernelsight.toolchain.cut.declarations import CannotCutError

_VARIABLES = ("CICC_PATH", "NVVMIR_LIBRARY_DIR", "LD_LIBRARY_PATH", "PATH")


class Steps(NamedTuple):
    preprocess: tuple[str, ...]
    """Without its input and output."""
    cicc: tuple[str, ...]
    ptxas: tuple[str, ...]
    preprocessed: str
    """The name of cicc's input."""
    env: Mapping[str, str]


def read_steps(dryrun: str) -> Steps:
    """From the output of `nvcc --dryrun -keep`. Raises CannotCutError."""
    env, commands = {}, []
    for line in re.findall(r"^#\$ (.*)", dryrun, re.MULTILINE):
        if assigned := re.match(r"(\w+)=(.*)", line):
            env[assigned[1]] = assigned[2].strip()
        else:
            program, *arguments = shlex.split(line)
            commands.append((Template(program).safe_substitute(env), *arguments))
    if len(commands) != 3 or "-E" not in commands[0] or commands[0][-2] != "-o":
        raise CannotCutError("with these flags, nvcc does more than preprocess, compile and assemble")
    preprocess, cicc, ptxas = commands
    return Steps(preprocess[:-3], cicc, ptxas, preprocess[-1], {name: env[name] for name in _VARIABLES if name in env})
