"""Seeded integer kernels give, in a dry run, the values that the language defines and that a GPU gives."""

import json
import subprocess
import sys

import numpy as np
import pytest

from kernelsight.dryrun.inventions import USUAL
from kernelsight.dryrun.machine import Machine
from kernelsight.dryrun.program import Program
from kernelsight.dryrun.sample import Sample
from kernelsight.dryrun.state import Execution
from kernelsight.engine.report import Stage
from kernelsight.model.dry_run import Field, Setup
from support.integer_kernels import BLOCKS, PREAMBLE, THREADS, kernel

ON_GPU = f"""
import json, sys
import cupy as cp

source, inputs = json.load(sys.stdin)
module, arrays = cp.RawModule(code=source), [cp.array(each, cp.uint32) for each in inputs]
for seed, data in enumerate(arrays):
    module.get_function(f"k{{seed}}")(({BLOCKS},), ({THREADS},), (data,))
print(json.dumps([each.tolist() for each in arrays]))
"""


def dry_values(ptx, seed, given):
    grid, block = (BLOCKS, 1, 1), (THREADS, 1, 1)
    setup = Setup(ptx, f"k{seed}", ((Field("pointer", 0, 0, 4 * len(given)),),), grid, block, 0)
    sample = Sample(block, [(at, 0, 0) for at in range(BLOCKS)])
    machine = Machine(Program(ptx, setup.symbol), Execution(setup, grid, sample, USUAL, 10**6), {})
    machine.loops.shortens = False
    data = machine.state.memory.at(machine.state.parameters.pointer(0, 0))
    data.fill(np.array(given, np.uint32).tobytes())
    assert (machine.run(), machine.state.omissions, machine.state.faults.found) == ("", {}, {})
    return data.data.view(np.uint32).tolist()


def dry_runs(checker, count):
    sources, inputs, expected = zip(*map(kernel, range(count)), strict=True)
    source = PREAMBLE + "".join(sources)
    ptx = checker.report("seeded.cu", source, until=Stage.COMPILED).kernels[0].binary.ptx
    start = {seed: ptx.index(f".visible .entry k{seed}(") for seed in range(count)}
    own = [ptx[: min(start.values())] + ptx[start[seed] : ptx.index("\n}\n", start[seed]) + 3] for seed in start]
    return source, inputs, expected, [dry_values(own[seed], seed, inputs[seed]) for seed in start]


def test_the_values_are_those_that_the_language_defines(checker):
    _, _, expected, found = dry_runs(checker, 16)
    assert [seed for seed, values in enumerate(found) if values != expected[seed]] == []


@pytest.mark.gpu
def test_the_values_are_those_of_the_gpu(checker):
    source, inputs, _, found = dry_runs(checker, 60)
    command, request = [sys.executable, "-P", "-c", ON_GPU], json.dumps([source, inputs])
    real = json.loads(subprocess.run(command, input=request, stdout=subprocess.PIPE, text=True, check=True).stdout)
    assert [seed for seed, values in enumerate(found) if values != real[seed]] == []
