"""What is called certain of a launch holds in real Python. `HOST_SEEDS=1000:5000` tries other programs."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

from kernelsight.frontends.numba import discovery
from kernelsight.launches.python.trace import trace
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from support import host_programs

SEEDS = range(*map(int, os.environ.get("HOST_SEEDS", "0:150").split(":")))
PATH = Path("/nowhere/host.py")


def read(text):
    """Each launch with its kernel's name, and whether the top level makes it."""
    source = Source(PATH, text)
    run = trace(source, Snapshot(), discovery.JIT.__contains__, {"jit"})
    return [
        (kernel.node.name, discovery.read_launch(event), event.time < run.scopes[PATH].finished)
        for kernel in discovery.kernels(run, source)
        for event in kernel.launches
    ]


def describes(argument, real):
    if not isinstance(real, int | float | np.generic | np.ndarray):
        return argument.dtype is None and argument.shape is None
    array = np.asarray(real)
    extents = argument.shape or ()
    return (
        argument.dtype in (None, array.dtype.name)
        and (argument.shape is None or len(extents) == array.ndim)
        and all(ours in (None, theirs) for ours, theirs in zip(extents, array.shape, strict=False))
        and (argument.shape is None or argument.is_scalar != isinstance(real, np.ndarray))
        and (not argument.is_scalar or argument.python == (type(real) in (bool, int, float)))
        and (not argument.bounds or bool(np.all((argument.bounds[0] <= array) & (array <= argument.bounds[1]))))
    )


def holds(kernel, launch, real):
    proved = launch.proved
    grid, block, _, shared = (*real.sizes, 0, 0)[:4]
    sizes = [each if isinstance(each, tuple) else (each,) for each in (grid, block)]
    given = proved.arguments
    return (
        (kernel, launch.span.line + 1) == (real.kernel, real.line)
        and all(ours is None or ours == theirs for ours, theirs in zip((proved.grid, proved.block), sizes, strict=True))
        and (proved.shared is None or proved.shared == shared)
        and (given is None or (len(given) == len(real.arguments) and all(map(describes, given, real.arguments))))
    )


def check(text):
    """Returns how many certain launches with a certain value there were to check."""
    launches, checked = read(text), set()
    for u, v in itertools.product(range(3), repeat=2):
        run = host_programs.run(text, u, v)
        for real in run.launches:
            assert any(holds(kernel, launch, real) for kernel, launch, _ in launches), ("unforeseen", u, v, real)
        for kernel, launch, at_top_level in launches if run.finished is not None else ():
            if launch.certain and at_top_level:
                made = run.launches[: run.finished]
                assert any(holds(kernel, launch, real) for real in made), ("not made", u, v, launch.span.line + 1)
                checked |= {launch} if any(each.bounds for each in launch.proved.arguments or ()) else set()
    return len(checked)


def test_every_real_launch_is_foreseen_and_every_certain_one_is_made():
    checked = 0
    for seed in SEEDS:
        try:
            checked += check(host_programs.program(seed))
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}\n{host_programs.program(seed)}")
    assert checked > len(SEEDS) / 2
