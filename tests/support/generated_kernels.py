"""Seeded programs that take indices apart, in numba and in C++, for tests that run them before and after an edit.

A kernel is launched in one of two ways: by `run_K()` with numbers that are written out, or by `run_K(a, b, c)`, of
which the file shows one harmless call. The main programs stand apart, so that they can be callers out of view.
"""

import random
from dataclasses import dataclass

THREADS = 12
SMALL = (1, 2, 3, 5, 7, 12, 100)
AWKWARD = (0, -1, -3, -(2**31), 2**16 + 1, 2**31 - 1, 2**31, 2**31 + 5, 2**32 - 1, 2**32, 2**32 + 2, 2**33)
_CPP_TYPES = ("long long", "long long", "long long", "size_t", "size_t", "int", "unsigned")


def arguments(rng):
    """Small numbers, of which none, one or two are replaced by awkward ones."""
    values = [rng.choice(SMALL) for _ in range(3)]
    for at in rng.sample(range(3), rng.choice((0, 1, 1, 1, 2))):
        values[at] = rng.choice(AWKWARD)
    return values


class _Body:
    def __init__(self, rng, python, helper):
        self.rng, self.python, self.helper, self.names = rng, python, helper, ["i"]
        self.over = "//" if python else "/"

    def size(self):
        a, b = self.rng.sample("abc", 2)
        return self.rng.choice([a] * 6 + [f"({a} * {b})", f"({a} + 1)", f"({a} {self.over} 2 + 1)", "n"])

    def position(self):
        x, y, a = self.rng.choice(self.names), self.rng.choice(self.names), self.rng.choice("abc")
        forms = [f"({x} + {a})", f"({x} - {a})", f"({x} - 1)", f"({x} * {a} + {y})", f"({x} + n - 1)", f"({x} * 3)"]
        return self.rng.choice([x] * 8 + forms + [f"({x} >> 1)", f"({x} & 5)", f"({a} - {x})"])

    def division(self):
        return f"{self.position()} {self.rng.choice((self.over, '%'))} {self.size()}"

    def value(self):
        x, y, a = self.rng.choice(self.names), self.rng.choice(self.names), self.rng.choice("abc")
        choice = f"({x} if {x} < {y} - 1 else {a})" if self.python else f"({x} < {y} - 1 ? {x} : {a})"
        typed = f"max({x}, {y})" if self.python else f"sizeof({x}) + {y}"
        forms = [x, f"{x} - {y}", f"{x} * {y}", f"{x} * {a} + {y}", f"{a} - 1 - {x}", f"-{x}", f"{x} * {x} * {a}"]
        return self.rng.choice([*forms, choice, f"({x} - {y} < 2)", typed, f"({x} << 30)", self.division()])

    def declared(self, value):
        name = f"v{len(self.names)}"
        self.names.append(name)
        kind = "" if self.python else self.rng.choice((*_CPP_TYPES[:5], "auto", "const long long")) + " "
        return f"{kind}{name} = {value}"

    def statements(self):
        """A compound statement is a head and its one line."""
        kind, last = self.rng.random(), self.names[-1]
        if kind < 0.1:
            position, size = self.position(), self.size()
            quotient = self.declared(f"{position} {self.over} {size}")
            return [quotient, self.declared(f"{position} - {self.names[-1]} * {size}")]
        if kind < 0.55:
            return [self.declared(self.division())]
        if kind < 0.62 and self.python:
            position, size = self.position(), self.size()
            self.names += [f"v{len(self.names)}", f"v{len(self.names) + 1}"]
            return [f"{self.names[-2]}, {self.names[-1]} = divmod({position}, {size})"]
        if kind < 0.66:
            a, trips = self.rng.choice(self.names), self.declared(f"{self.position()} % (n + 1)")
            total, limit = self.declared("i").removeprefix("const "), self.names[-2]
            loop = f"for k in range({limit})" if self.python else f"for (int k = 0; k < {limit} && k < 20; ++k)"
            return [trips, total, (loop, f"{self.names[-1]} += (k - {a} < 1) + (k - {a}) {self.over} 2")]
        if kind < 0.72:
            return [self.declared(f"({self.division()}) % {self.size()}")]
        if kind < 0.78:
            return [self.declared(f"{self.helper}({self.position()}, {self.size()})")]
        if kind < 0.83:
            test = f"{last} {self.rng.choice(('<', '>=', '==', '>'))} {self.rng.choice(('a', 'b', '2', 'n - c'))}"
            return [(f"if ({test})", "return")]
        if kind < 0.87 and self.python:
            first, second = self.declared(self.position()), self.declared(self.position())
            x, y = self.names[-2:]
            return [first, second, f"{x}, {y} = {y}, {x} + 1"]
        first = self.declared(self.rng.choice((last, "i", self.division()))).removeprefix("const ")
        name, a = self.names[-1], self.rng.choice("abc")
        change = self.rng.choice([f"{name} {self.over}= {a}", f"{name} %= {a}", f"{name} += {a}", f"{name} -= 2"])
        loop = "for k in range(3)" if self.python else "for (int k = 0; k < 3; ++k)"
        test = self.rng.choice((f"{name} < 0", f"{name} >= {a}", f"{name} != 0"))
        return [first, self.rng.choice((change, (loop, change), (f"if ({test})", change)))]

    def lines(self):
        parts = [each for _ in range(self.rng.randint(1, 3)) for each in self.statements()]
        parts += [self.declared(self.division()), *(f"out[{row} * 16 + i] = {self.value()}" for row in (1, 2))]
        parts += [f"out[i] += {name}" for name in self.names]
        if self.python:
            return [each if isinstance(each, str) else f"{each[0]}:\n            {each[1]}" for each in parts]
        return [f"{each if isinstance(each, str) else ' '.join(each)};" for each in parts]


@dataclass(frozen=True)
class Generated:
    name: str
    text: str
    runs: list
    """The arguments of `run_K`, for each run. The first is the one in view."""


def _numba(name, rng, closed, shown):
    body = "\n        ".join(_Body(rng, True, f"wrap_{name}").lines())
    numbers = ", ".join(map(str, shown))
    return f"""
@cuda.jit(device=True)
def wrap_{name}(at, size):
    return at % size + at // size


@cuda.jit
def {name}(out, n, a, b, c):
    i = cuda.grid(1)
    if i < n:
        {body}


def run_{name}({"" if closed else "a, b, c"}):
    out = np.zeros(48, np.int64)
    {name}[1, 16](out, {THREADS}, {numbers if closed else "a, b, c"})
    return out.tolist()


def show_{name}():
    print(run_{name}({"" if closed else numbers}))
"""


def _cpp(name, rng, closed, shown):
    body = "\n        ".join(_Body(rng, False, f"wrap_{name}").lines())
    parameters = ", ".join(f"{rng.choice(_CPP_TYPES)} {each}" for each in "nabc")
    numbers = ", ".join(f"{each}LL" for each in shown)
    return f"""
__device__ long long wrap_{name}({rng.choice(_CPP_TYPES)} at, long long size) {{ return at % size + at / size; }}

__global__ void {name}(long long* out, {parameters}) {{
    {rng.choice(_CPP_TYPES[:6])} i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {{
        {body}
    }}
}}

void run_{name}(long long* out{"" if closed else ", long long a, long long b, long long c"}) {{
    {name}<<<1, 16>>>(out, {THREADS}, {numbers if closed else "a, b, c"});
}}

void show_{name}(long long* out) {{ run_{name}(out{"" if closed else ", " + numbers}); }}
"""


def generate(seed, python):
    rng, name, closed = random.Random(seed), f"k{seed}", seed % 2 == 0
    shown = arguments(rng) if closed else rng.sample(SMALL, 3)
    text = (_numba if python else _cpp)(name, rng, closed, shown)
    return Generated(name, text, [[]] if closed else [shown, *(arguments(rng) for _ in range(30))])


def module(kernels, python):
    return ("import numpy as np\nfrom numba import cuda\n\n" if python else "") + "\n".join(
        each.text for each in kernels
    )


def numba_main(kernels):
    """Prints a line for each run. The simulator's wrap-around warnings are errors."""
    return f"""
import warnings
import kernels
warnings.simplefilter("error", RuntimeWarning)
for name, runs in {[(each.name, each.runs) for each in kernels]}:
    for run in runs:
        try:
            print(getattr(kernels, "run_" + name)(*run))
        except AssertionError:
            print("asserted")
        except (ArithmeticError, RuntimeWarning):
            print("failed")
"""


def cpp_main(kernels):
    """Prints a line for each run."""
    calls = "\n".join(
        f"attempt([&] {{ run_{each.name}({', '.join(['out', *(f'{value}LL' for value in run)])}); }});"
        for each in kernels
        for run in each.runs
    )
    return f"""
#include <setjmp.h>
#include <signal.h>
#include "kernels.cu"
sigjmp_buf stopped;
long long out[48];
template <class Run> void attempt(Run run) {{
    memset(out, 0, sizeof out);
    if (int cause = sigsetjmp(stopped, 1)) {{ puts(cause == SIGABRT ? "asserted" : "failed"); return; }}
    run();
    for (long long each : out) printf("%lld ", each);
    puts("");
}}
int main() {{
    freopen("/dev/null", "w", stderr);
    signal(SIGABRT, [](int cause) {{ siglongjmp(stopped, cause); }});
    signal(SIGFPE, [](int cause) {{ siglongjmp(stopped, cause); }});
    {calls}
}}
"""
