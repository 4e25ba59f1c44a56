"""Seeded host programs, and a way to run them in real Python with a stand-in that records each launch."""

import builtins
import contextlib
import random
import sys
import textwrap
import types
import warnings
from typing import NamedTuple

import numpy as np

PROLOGUE = """
import contextlib, functools
from dataclasses import dataclass, field, InitVar
import numpy as np
from numba import cuda
from outside import u, v, touch, keep, later, risky, same, wrap

@cuda.jit
def look(x, y):
    seen = x, y

@cuda.jit
def probe(p, q, *numbers):
    seen = len(p) + len(q)

@cuda.jit
def gather(x, y):
    seen = x[0] + len(x)

@cuda.jit
def bump(x, y):
    x[0] -= 100

class Plain:
    n = 7
    def __init__(self, m=2):
        self.m, self.items = m, [m]
    def grow(self, by):
        if by == 1:
            return
        self.n = self.m + by

class Derived(Plain):
    def __init__(self, m=3):
        super().__init__(m + 1)
        self.n = 9

@dataclass
class Base:
    n: int = 4
    items: list = field(default_factory=lambda: [6])
    def grow(self, by):
        self.items.append(by)

@dataclass
class Data(Base):
    m: int = 5
    scale: InitVar[int] = 2
    def __post_init__(self, scale):
        self.m = np.int32(self.m * scale)

class Checked(Plain):
    _n = 1
    @property
    def n(self):
        return self._n
    @n.setter
    def n(self, value):
        self._n = value + 1

class Doubling(Plain):
    def __setattr__(self, name, value):
        object.__setattr__(self, name, value * 2)

class Sized(Plain):
    def __len__(self):
        return 0
    def __eq__(self, other):
        return True

class Counting(Plain):
    def __getitem__(self, at):
        self.m += 1
        return at

class Entering:
    def __init__(self, swallow):
        self.swallow = swallow
    def __enter__(self):
        o.m = 11
        return 12
    def __exit__(self, *failure):
        o.m = 13
        return self.swallow

a, b, c = 1, 2, 3
xs, ys, d = [1, 2], [1, 2], {"k": 1}
p, q = np.arange(6), np.array([3, 1, 2, 4])
o, r = Plain(), Data(8)
"""
CHOICES = {
    "name": ["a", "b", "c"],
    "list": ["xs", "ys", "o.items", "r.items"],
    "array": ["p", "q"],
    "object": ["o", "r"],
    "class": ["Plain", "Derived", "Data", "Checked", "Doubling", "Sized", "Counting"],
    "key": ["'k'", "'m'", "'km'[u % 2]"],
    "function": ["first", "second"],
    "mutable": ["<list>", "<array>", "<object>", "d", "[<list>]", "<array>[1:]", "(<object>, 1)"],
    "int": """<name> | <name> | <name> | 1 | 2 | 5 | u | v | len(<list>) | <list>[0]
        | <list>[-1] | <list>[u % 2] | d['k']
        | d.get(<key>, 3) | <object>.n | <object>.m | <object>.m | (<int> + <int>) | (<int> if <test> else <int>)
        | (<int> or <int>) | (<int> and True) | <array>.size | <array>.shape[0] | sum(<list>) | len(d) | Plain.n
        | getattr(<object>, 'n') | same(<int>) | (c := <name> + 1) | len([each for each in <list> if <test>])""",
    "test": """u | v | u > 1 | <int> > 2 | <int> == <int> | <key> in d | 2 in <list> | <object> | not <list>
        | <list> == <list> | <list> is <list> | <object> is <object> | <object> == <object> | u and <test>
        | isinstance(<int>, int) | <array>.dtype == np.int64""",
    "made": """np.arange(<name> + 2) | np.array(<list>) | <array>[1:] | <array>.copy() | <array> | np.asarray(<array>)
        | <array>.astype(np.int32) | <array>.reshape(-1) | <array> + 1 | (<array> if <test> else <array>)
        | same(<array>)
        | [p, q][u % 2] | <array>.ravel() | np.arange(2, 9, step=2) | np.zeros(3, np.float32) | <array>.T""",
    "argument": """<int> | <int> | <array> | <array> | <made> | 0.5 | np.float32(<int>) | <array>.max() | <array>[0]
        | np.array(<int>) | (0.5 if <test> else np.float64(1)) | np.zeros((), np.float32) * 2""",
    "state": [
        "probe[1, 1](p, q, a, b, c, len(xs), sum(xs), xs[:1] == [1], sum(ys), xs is ys, len(d), d.get('k', 0), "
        "o.n, o.m, r.n, r.m, sum(o.items), sum(r.items), o is r, Plain.n)"
    ],
    "launch": """<state> | <state> | <state>
        | look[<int>, (<int>, 2)](<argument>, <argument>) | look[1, <int>, 0, <int>](<int>, <array>)
        | gather[1, 1](<array>, <int>) | bump[1, 1](<array>, <int>) | look[1, 1](*<list>[:2])
        | (look if <test> else gather)[1, <int>](<array>, 1)""",
    "simple": """<launch> | <launch> | <launch> | <launch>
        | <name> = <int> | <name> = <int> | <name> += <int> | <name> = <name> + 0.5 | a, b = b, a | p, q = q, p
        | <list>.append(<int>) | <list>[0] = <int> | <list>[u % 2] = <int> | <list>.pop() | <list>.reverse()
        | <list>.sort() | <list>.remove(<int>) | <list> += [<int>]
        | <list> *= u % 2 | <list>[:1] = [4, 5] | <list> = <list>
        | <list> = [<int>, <int>] | <list> = <list> if <test> else <list> | <list> = same(<list>) | <list>.clear()
        | [xs, ys][u % 2].append(7) | d[<key>] = <int> | d.update(k=<int>) | d.pop(<key>, 0) | d.setdefault(<key>, 8)
        | <object>.n = <int> | <object>.m = <int> | <object>.m += 1 | <object>.grow(<int>) | <object> = <class>()
        | <object> = <class>(<int>) | o = r if <test> else o | [o, r][v % 2].m = 6 | setattr(<object>, 'm', <int>)
        | setattr(<object>, 'nm'[u % 2], 6) | vars(<object>).update(m=9) | Plain.n = <int> | type(<object>).n = 8
        | del <object>.n | <object>[0] | <array> = <made> | <array> = <made> | <array>[0] = -50 | <array> -= 60
        | <array>[1:] *= -70 | <array>.fill(80) | _ = np.negative(<array>, <array>) | _ = np.add(p, 90, out=p)
        | _ = np.copyto(<array>, -9) | <array>.shape = (1, -1) | <array>.flat[0] = 99 | np.random.shuffle(<array>)
        | _ = touch(<mutable>) | touch(<mutable>) | keep(<mutable>) | later() | later() | risky(u) | risky(v)
        | <call> | <call> | <name> = <call> | keep(<function>) | keep(lambda: <list>.append(3)) | keep(<object>.grow)
        | print(<mutable>) | _ = [<call> for _ in range(u)] | _ = u and <call> | globals()['a'] = 6
        | _ = list.reverse(<list>) | _ = sorted([1, 2], key=<function>)""",
    "call": ["<function>(<int>)", "<function>()", "<function>(<int>, <list>)", "functools.partial(first, 2)()"],
    "compound": [
        "if <test>:\n<block>",
        "if <test>:\n<block>\nelse:\n<block>",
        "for <name> in range(<count>):\n<loop>",
        "for <name> in <list>[:3]:\n<loop>\nelse:\n<block>",
        "for <object> in (o, r):\n<loop>",
        "for _ in range(<count>):\n<loop>",
        "<counter> = 0\nwhile (<counter> := <counter> + 1) < <count>:\n<loop>",
        "try:\n<block>\n    risky(u)\n<block>\nexcept Exception:\n<block>",
        "try:\n<block>\nfinally:\n<block>",
        "with contextlib.suppress(Exception):\n<block>",
        "with Entering(<int> == 1) as <name>:\n<block>",
        "match <int>:\n    case 1:\n        <simple>\n    case 2 if <test>:\n        <simple>",
    ],
    "count": ["2", "3", "u", "v", "12"],
    "decorator": ["", "", "", "", "@wrap\n", "@functools.cache\n"],
}
CHOICES = {
    name: [e.strip() for e in each.split("|")] if isinstance(each, str) else each for name, each in CHOICES.items()
}
SHARED = "    global a, b, c, xs, ys, p, q, o, r\n"


class Writer:
    """Each seed leaves most kinds of statement out, so that much stays certain."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choices = {name: self.some(name, options) for name, options in CHOICES.items()}

    def some(self, name, options):
        share = {"simple": 0.12, "compound": 0.4, "int": 0.5, "class": 0.4}.get(name, 1)
        kept = [each for each in options if self.random.random() < share]
        return kept + options[: {"simple": 2, "int": 4}.get(name, 0 if kept else 1)]

    def expand(self, text, depth, jumps, nesting=0):
        text = text.replace("<counter>", f"count{depth}")
        while (start := next((text.find(f"<{n}>") for n in (*CHOICES, "block", "loop") if f"<{n}>" in text), -1)) >= 0:
            end = text.index(">", start)
            name = text[start + 1 : end]
            if name in ("block", "loop"):
                made = self.block(depth - 1, (*jumps, "break", "continue") if name == "loop" else jumps)
            else:
                options = CHOICES[name][:6] if nesting > 3 else self.choices[name]
                made = self.expand(self.random.choice(options), depth, jumps, nesting + 1)
            text = text[:start] + made + text[end + 1 :]
        return text

    def block(self, depth, jumps, count=None):
        lines = []
        for _ in range(count or self.random.randint(1, 3)):
            chance = self.random.random()
            if jumps and chance < 0.12:
                lines.append(self.expand(f"if <test>: {self.random.choice(jumps)}", 0, ()))
            else:
                lines.append(self.expand("<compound>" if depth and chance > 0.7 else "<simple>", depth, jumps))
        return textwrap.indent("\n".join(lines), "    ")

    def function(self, name, decorator):
        body = self.block(1, ("return 4", "raise ValueError")).replace("first", "same")
        body = body.replace("second", "same" if name == "first" else "first")  # no recursion
        result = self.expand("<int>", 0, ())
        header = f"{self.expand(decorator, 0, ())}def {name}(n=2, held=[1]):"
        return f"{header}\n{SHARED}    a = n\n{body}\n    return {result}\n"

    def program(self):
        functions = [self.function(name, "<decorator>") for name in ("first", "second")]
        state = CHOICES["state"][0]
        entries = [
            f"def entry{at}(n=3):\n{SHARED}{self.block(1, ('return',), 3)}\n    look[1, n](n, a)\n    {state}\n"
            for at in (0, 1)
        ]
        main = textwrap.dedent(self.block(2, (), self.random.randint(2, 7))) + self.expand(
            "\n<state>\n<launch>\n", 0, ()
        )
        return "\n".join([PROLOGUE, *functions, *entries[: self.random.randint(0, 2)], main])


def program(seed):
    return Writer(seed).program()


class Seen(NamedTuple):
    """A real launch."""

    line: int
    kernel: str
    sizes: tuple
    arguments: tuple


class Kernel:
    def __init__(self, function, seen):
        self.function, self.seen = function, seen

    def __getitem__(self, sizes):
        def launch(*arguments):
            copies = tuple(each.copy(order="A") if isinstance(each, np.ndarray) else each for each in arguments)
            self.seen.append(Seen(sys._getframe(1).f_lineno, self.function.__name__, sizes, copies))
            with contextlib.suppress(Exception):
                self.function(*arguments)

        return launch


def outside(u, v):
    """A library that does what it likes with what it is given."""
    kept = []

    def touch(value):
        if isinstance(value, np.ndarray):
            value[...] = -1000
        elif isinstance(value, dict):
            value["k"] = value["m"] = 77
        elif isinstance(value, list | tuple):
            for each in value:
                touch(each)
            if isinstance(value, list):
                value[:0] = [66]
        elif callable(value):
            with contextlib.suppress(Exception):
                value() if value.__name__ == "<lambda>" else value(55)
        elif hasattr(value, "items"):
            value.n = value.m = 44
            touch(value.items)

    def risky(flag):
        if flag == 1:
            raise RuntimeError

    def later():
        pending, kept[:] = kept[:], []
        touch(tuple(pending))
        kept.extend(pending)

    functions = {"touch": touch, "keep": kept.append, "later": later, "risky": risky, "same": lambda x=0, *_: x}
    return types.SimpleNamespace(u=u, v=v, wrap=lambda function: lambda n=0, *rest: function(n + 20), **functions)


class Run(NamedTuple):
    launches: list
    finished: int | None
    """How many launches the top level made, if it came to its end."""


def run(text, u, v):
    """The top level, and then the functions that nothing calls."""
    seen, finished = [], None
    cuda = types.SimpleNamespace(jit=lambda function: Kernel(function, seen))
    modules = {"numba": types.SimpleNamespace(cuda=cuda), "outside": outside(u, v)}

    def importing(name, *rest):
        return modules.get(name) or __import__(name, *rest)

    names = {"__builtins__": {**vars(builtins), "__import__": importing, "print": id}, "__name__": __name__}
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        exec(compile(text, "host", "exec"), names)
        finished = len(seen)
        for name, arguments in (("entry1", (9,)), ("entry0", ()), ("entry1", (4,))):
            names.get(name, lambda *_: None)(*arguments)
        return Run(seen, finished)
    # What a `finally` launches while the program is failing is not foreseen.
    return Run(seen[: finished or 0] if "finally" in text else seen, finished)
