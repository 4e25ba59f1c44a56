"""Host code costs little unless a kernel needs it, and a bounded amount if one does."""

import textwrap
import tracemalloc
from pathlib import Path

import pytest

from kernelsight.frontends.numba import discovery
from kernelsight.launches.python import budget
from kernelsight.launches.python.trace import trace
from kernelsight.model.snapshot import Cancelled, Snapshot
from kernelsight.model.text import Source

KERNEL = "import itertools, math\nimport numpy as np\nfrom numba import cuda\n@cuda.jit\ndef k(a):\n    a[0] = {}\n"
COSTLY = {
    "a board": "N = 16384\ndata = np.array([[0] * N] * N, dtype=np.int8)",
    "a list of lists": "data = [[0.0] * 60000 for _ in range(60000)]",
    "nested comprehensions": "data = [[i * j for j in range(4000)] for i in range(4000)]",
    "a sieve": """
        N = 4_000_000
        data = [True] * N
        for i in range(2, 2000):
            if data[i]:
                for j in range(i * i, N, i):
                    data[j] = False
        """,
    "a sieve by slices": """
        data = [True] * 60000
        for i in range(2, 60000):
            data[i * i :: i] = [False] * len(range(i * i, 60000, i))
        """,
    "appended rows": "data, row = [], [0] * 60000\nfor _ in range(4000):\n    data.append(row[:])\n    data == data",
    "large integers": "data = 3\nfor _ in range(4000):\n    data = math.prod([data] * 64) + round(5, -10**9)",
    "long strings": "data = 'ab' * 2_000_000\nfor _ in range(4000):\n    data = data.replace('a', 'a').upper()",
    "a growing string": "data = ''\nfor i in range(10**6):\n    data += f'{i}, ' * 100",
    "a tuple that doubles": "data = (1, 2)\nfor _ in range(60):\n    data = (data, data)\ndata = {data: 1}",
    "a list that doubles": "data = [1]\nfor _ in range(60):\n    data = [data, data]\ndata = data == data, str(data)",
    "a list in itself": "data = [1]\ndata.append(data)\ndata = np.array(data), str(data)",
    "pairs": "data = np.array(list(itertools.product(range(250), range(250))))",
    "a loop with no end": "data = 0\nwhile True:\n    data += 1",
}


def read(text, snapshot=None):
    source = Source(Path("/nowhere/host.py"), text)
    run = trace(source, snapshot or Snapshot(), discovery.JIT.__contains__, {"jit"})
    (kernel,) = discovery.kernels(run, source)
    return run, [discovery.read_launch(each) for each in kernel.launches]


@pytest.mark.parametrize("name", COSTLY)
def test_what_no_kernel_needs_is_skipped(name):
    tracemalloc.start()
    try:
        run, (launch,) = read(f"{KERNEL.format(1)}{textwrap.dedent(COSTLY[name])}\nk[1, 32](np.zeros(32))")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (launch.certain, launch.proved.block, launch.proved.arguments[0].shape) == (True, (32,), (32,))
    assert not run.needed and run.steps.steps < 25 * budget.QUICK_STEPS
    assert peak < 20 << 20


@pytest.mark.parametrize("name", COSTLY)
def test_what_a_kernel_needs_is_read_within_the_budget(name):
    run, _ = read(KERNEL.format("data") + textwrap.dedent(COSTLY[name]))
    assert run.steps.steps < 2 * budget.STATEMENT_STEPS


def test_a_long_loop_is_followed_if_a_kernel_or_its_launch_needs_it():
    table = "data = []\nfor i in range(3000):\n    data.append(i * i % 7)\n"
    run, _ = read(f"{KERNEL.format('TABLE[1]')}{table}TABLE = tuple(data)")
    assert run.scopes[Path("/nowhere/host.py")].values["TABLE"] == tuple(i * i % 7 for i in range(3000))
    _, (launch,) = read(f"{KERNEL.format(1)}{table}k[1, max(data)](np.array([data] * 16384))")
    assert (launch.proved.block, launch.proved.arguments[0].shape) == ((4,), (16384, 3000))


def test_a_needed_loop_does_not_make_the_others_run():
    table = "TABLE = tuple(i * i for i in range(1000))"
    run, _ = read(f"{KERNEL.format('TABLE[1]')}{textwrap.dedent(COSTLY['a sieve'])}{table}")
    assert len(run.scopes[Path("/nowhere/host.py")].values["TABLE"]) == 1000
    assert run.steps.steps < 25 * budget.QUICK_STEPS


def test_a_cancelled_reading_stops_at_its_next_step(monkeypatch):
    snapshot, spend, steps = Snapshot(), budget.Budget.spend, []

    def cancelling(self, cost=1):
        steps.append(cost)
        if len(steps) == 500:
            snapshot.cancelled.set()
        spend(self, cost)

    monkeypatch.setattr(budget.Budget, "spend", cancelling)
    with pytest.raises(Cancelled):
        read(KERNEL.format("data") + COSTLY["a loop with no end"], snapshot)
    assert len(steps) == 500
