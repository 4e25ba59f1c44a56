"""Argument types that reach a launch from afar. None that a heuristic finds is certain."""

import pytest

from support.checking import clean
from support.planning import planned

KERNEL = """
@cuda.jit
def damp(field, by):
    field[cuda.grid(1)] *= by
"""
WRAPPER = KERNEL + "def relax(field):\n    damp[1, 32](field, 0.9)\n"


def types(kernels):
    return [(each.signature, each.signature_source) for each in kernels]


def proved_dtypes(kernel):
    return {launch.proved.arguments[0].dtype for launch in kernel.launches if launch.proved.arguments}


def test_through_wrappers_and_a_class_in_files_that_never_name_the_kernel(tmp_path):
    files = {
        "pack/kernels.py": WRAPPER,
        "pack/__init__.py": "from .solver import Solver",
        "pack/solver.py": """
            from .kernels import relax
            class Solver:
                def __init__(self, start):
                    self.field = cuda.to_device(start)
                def advance(self):
                    relax(self.field)
            """,
        "run.py": "import pack\npack.Solver(np.zeros(32, np.int16)).advance()",
    }
    (kernel,) = planned(tmp_path, files)
    assert types([kernel]) == [("(int16[::1], float64)", "launch")]
    assert "int16" in proved_dtypes(kernel)


def test_callers_are_not_read_while_no_type_is_lacking(tmp_path):
    files = {
        "kernels.py": WRAPPER + "relax(np.zeros(32))",
        "run.py": "import kernels\nkernels.relax(np.zeros(32, 'i1'))",
    }
    assert types(planned(tmp_path, files)) == [("(float64[::1], float64)", "launch")]


LIKELY = {
    "an attribute that another method sets": """
        class Model:
            def load(self):
                self.field = cuda.device_array(32, np.int16)
            def step(self):
                damp[1, 32](self.field, 0.9)
        """,
    "one that starts as None": """
        class Model:
            def __init__(self):
                self.field = None
            def load(self):
                self.field = cuda.device_array(32, np.int16)
            def step(self):
                damp[1, 32](self.field, 0.9)
        """,
    "a parameter's class": """
        class State:
            def __init__(self):
                self.field = np.zeros(32, np.int16)
        def step(state: State):
            damp[1, 32](state.field, 0.9)
        """,
    "an object's items": """
        class Columns:
            def __setitem__(self, name, column):
                self.last = column
            def __getitem__(self, name):
                return self.last
        table = Columns()
        table["x"] = np.zeros(32, np.int16)
        damp[1, 32](table["x"], 0.9)
        """,
    "an option's default": """
        parser = argparse.ArgumentParser()
        parser.add_argument("-t", "--element-type", default="int16")
        parser.add_argument("--by", type=float, default=0.9)
        options = parser.parse_args()
        damp[1, 32](np.zeros(32, options.element_type), options.by)
        """,
    "a function that is compiled for the CPU": """
        import numba
        @numba.njit
        def start(n):
            field = np.zeros(n, np.int16)
            for i in range(n):
                field[i] = i
            return field
        damp[1, 32](start(32), 0.9)
        """,
    "another kernel's signature": """
        @cuda.jit("void(int16[::1])")
        def clear(field):
            field[0] = 0
        def step(state):
            clear[1, 1](state.field)
            damp[1, 32](state.field, 0.9)
        """,
}


@pytest.mark.parametrize("name", LIKELY)
def test_a_type_that_is_likely_is_not_certain(tmp_path, name):
    kernel = planned(tmp_path, {"k.py": KERNEL + clean(LIKELY[name])})[0]
    assert types([kernel]) == [("(int16[::1], float64)", "launch")]
    assert proved_dtypes(kernel) <= {None}
    assert not any(launch.rests_on for launch in kernel.launches)


def test_a_class_of_the_project_that_compiles_a_kernel_at_its_first_launch(tmp_path):
    files = {
        "pack/kernels.py": "from . import lazily\n" + KERNEL.replace("cuda.jit", "lazily"),
        "pack/__init__.py": """
            class lazily:
                def __init__(self, function):
                    self.function = function
                def __getitem__(self, sizes):
                    return cuda.jit(fastmath=True)(self.function)[sizes]
            """,
        "run.py": "from pack.kernels import damp\ndamp[1, 32](np.zeros(32, np.int16), 0.9)",
    }
    (kernel,) = planned(tmp_path, files)
    assert types([kernel]) == [("(int16[::1], float64)", "launch")]
    assert kernel.notes == ("Compiled as the `cuda.jit` inside `lazily` would compile it.",)
    assert not any(launch.certain for launch in kernel.launches)


def test_each_branch_that_makes_an_argument_gives_a_signature(tmp_path):
    text = KERNEL + "def step(flat):\n    damp[1, 32](np.ones(32), 0 if flat else 0.5)"
    assert {each.signature for each in planned(tmp_path, {"k.py": text})} == {
        "(float64[::1], int64)",
        "(float64[::1], float64)",
    }


def test_what_other_kernels_do_with_a_buffer_decides_the_guess(tmp_path):
    text = """
        @cuda.jit
        def number(order):
            order[cuda.grid(1)] = 7

        @cuda.jit
        def gather(order, source, target):
            target[cuda.grid(1)] = source[order[cuda.grid(1)]]

        def shuffle(order, source, target):
            number[1, 32](order)
            gather[1, 32](order, source, target)
        """
    assert types(planned(tmp_path, {"k.py": text}))[0] == ("(int32[::1])", "assumed")


def test_the_items_of_a_tuple_and_the_fields_of_a_record_are_guessed_one_by_one(tmp_path):
    text = """
        @cuda.jit
        def k(settings, hits):
            gain, table = settings
            table[hits[0]["cell"], 0] = gain * hits[0]["wave"][2]
        """
    (kernel,) = planned(tmp_path, {"k.py": text})
    assert kernel.signature == "(Tuple((float64, float32[:, ::1])), record(wave=(float32, (8,)), cell=int32)[::1])"


def test_a_field_of_a_whole_array_is_a_column(tmp_path):
    (kernel,) = planned(tmp_path, {"k.py": '@cuda.jit\ndef k(hits, a):\n    a[hits["cell"][0]] = 1\n'})
    assert kernel.signature == "(record(cell=int32)[::1], float32[::1])"


def test_a_kernel_that_is_both_called_and_launched_by_what_its_factory_returns(tmp_path):
    text = """
        def make(fused):
            @cuda.jit(device=fused)
            def part(a):
                a[0] = 1
            if fused:
                @cuda.jit(device=fused)
                def whole(a):
                    part(a)
            else:
                def whole(a):
                    part[1, 64](a)
            return whole
        """
    (kernel,) = planned(tmp_path, {"k.py": text})
    assert (kernel.name, kernel.launches[0].block, kernel.launches[0].certain) == ("part", (64,), False)


def test_a_short_loop_in_a_function_that_another_file_calls_is_followed(tmp_path):
    files = {
        "kernels.py": KERNEL
        + "def relax(types):\n    for each in types:\n        damp[1, 32](np.zeros(32, each), 0.9)\n",
        "run.py": "import kernels\ndef main():\n    kernels.relax(['int8', 'int16'])",
    }
    assert [each.signature for each in planned(tmp_path, files)] == ["(int8[::1], float64)", "(int16[::1], float64)"]


def test_each_branch_of_a_factory_that_gives_a_kernel(tmp_path):
    text = """
        def make(tiled=False, fused=False):
            def plain(a):
                a[0] = 1
            def by_tiles(a):
                a[0] = 2
            def part(a):
                a[0] = 3
            if fused:
                return cuda.jit(device=fused)(part)
            return cuda.jit(by_tiles if tiled else plain)

        def other(wide):
            if wide:
                @cuda.jit
                def rows(a):
                    a[0, 0] = 1
                return rows
            @cuda.jit
            def cells(a):
                a[0] = 1
            return cells

        def either(flag):
            def first(a):
                a[0] = 1
            def second(a):
                a[0] = 2
            return cuda.jit(first if flag else second)

        make()
        other(False)[1, 1](np.zeros(1))
        """
    found = {each.name: each.signature_source for each in planned(tmp_path, {"k.py": text})}
    assert found == {"cells": "launch"} | dict.fromkeys(("plain", "by_tiles", "rows", "first", "second"), "assumed")


def test_a_call_that_lacks_an_argument_gives_no_types(tmp_path):
    files = {
        "kernels.py": KERNEL + "def relax(field, steps):\n    damp[1, 32](field, 0.9)\n",
        "run.py": "from kernels import relax\nrelax(np.zeros(32, np.float32), 5)",
        "old.py": "from kernels import relax\nrelax(np.zeros((3, 3), np.int8))",
    }
    assert types(planned(tmp_path, files)) == [("(float32[::1], float64)", "launch")]
