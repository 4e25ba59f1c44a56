"""Which definitions a kernel is compiled with, and what is never run."""

import pytest

from kernelsight.engine.report import Stage


def compiled(checker, name, text=None):
    report = checker.report(name, text, until=Stage.COMPILED)
    assert not report.findings, [each.message for each in report.findings]
    return {kernel.name: kernel for kernel in report.kernels}


def counted(checker, name, text=None):
    kernels = compiled(checker, name, text)
    assert {name: kernel.reason for name, kernel in kernels.items() if not kernel.binary} == {}
    return kernels


def test_definitions_come_from_the_projects_modules_and_other_imports_need_not_exist(checker):
    checker.write("pkg/__init__.py", "import not_installed\nfrom .maths import *\n")
    checker.write("pkg/config.py", "import os\nTILE = 2 ** 4\nHOME = os.getcwd()\n")
    checker.write(
        "pkg/maths.py",
        """
        import math
        import numba as nb
        from numba import cuda as gpu

        @nb.njit("f4(f4)", cache=True, parallel=True)
        def root(x):
            return math.sqrt(x)

        @gpu.jit("f4(f4)", device=True)
        def twice(x):
            return root(x) + root(x + 1)

        def plain(x, by=3):
            return x * by

        scaled = gpu.jit(device=True)(plain)
        again = gpu.jit(root.py_func, device=True)
        """,
    )
    kernels = counted(
        checker,
        "pkg/sub/kernels.py",
        """
        import torch
        import cupy as cp
        import numba.cuda
        from numba.cuda import jit as kernel, grid
        from .. import config, twice
        from ..config import TILE
        from ..maths import scaled, again

        class Filter:
            @staticmethod
            @kernel
            def apply(a):
                tile = numba.cuda.shared.array(TILE, cp.float32)
                tile[grid(1)] = twice(a[0]) + config.TILE
                numba.cuda.syncthreads()
                a[grid(1)] = scaled(tile[1], 2) + again(cp.pi)

        def fill(a):
            a[grid(1)] = 1

        fill_kernel = kernel(fill, fastmath=True)
        """,
    )
    assert list(kernels) == ["apply", "fill"]
    assert kernels["apply"].binary.resources.shared == 16 * 4


def test_records_enums_named_tuples_tables_the_rng_float16_and_cooperative_groups(checker):
    kernels = counted(
        checker,
        "k.py",
        """
        import collections, enum, typing
        import numpy as np
        import numba
        from numba import cuda
        from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

        particle = np.dtype([("x", np.float32), ("v", "f8", (3,)), ("id", "i2")], align=True)
        Pair = collections.namedtuple("Pair", "low high")
        LIMITS = Pair(1, high=np.float32(2))
        TABLE = np.zeros(8, np.float32)
        for i in range(8):
            TABLE[i] = i * i

        class Mode(enum.IntEnum):
            ADD = enum.auto()
            SET = enum.auto()

        class Size(typing.NamedTuple):
            x: int
            y: int = 2

        SIZE = Size(4)

        @cuda.jit
        def move(p, mode):
            if mode == Mode.SET:
                p[0].x = p[1]["v"][2] + LIMITS.high + SIZE.y + Pair(1, 2).low + cuda.const.array_like(TABLE)[p[0].id]

        @cuda.jit((numba.from_dtype(particle)[:],))
        def declared(p):
            p[0].id = 1

        @cuda.jit
        def draw(states, out):
            out[0] = xoroshiro128p_uniform_float32(states, cuda.grid(1))

        @cuda.jit
        def halves(a):
            a[0] = cuda.fp16.hsin(a[1]) * a[2]

        @cuda.jit
        def together(a):
            a[cuda.grid(1)] = 1
            cuda.cg.this_grid().sync()
            a[0] = a[1]

        move[1, 1](cuda.to_device(np.zeros(4, particle)), 2)
        draw[1, 1](create_xoroshiro128p_states(32, seed=1), cuda.device_array(1))
        halves[1, 1](np.ones(3, np.float16))
        """,
    )
    assert kernels["move"].signature == "(record(x=float32, v=float64[::1], id=int16)[::1], int64)"
    assert kernels["move"].binary.resources.constant >= 8 * 4
    assert kernels["draw"].signature == "(xoroshiro128p_type[::1], float64[::1])"
    assert {kernels[name].signature_source for name in ("move", "draw", "halves")} == {"launch"}


LINKING = """
    from pathlib import Path
    from numba import cuda

    beside = cuda.declare_device("staged", "float32(float32)", link=str(Path(__file__).parent / "c" / "staged.cu"))
    named = cuda.declare_device("staged", "float32(float32)")
    SOURCE = cuda.CUSource('extern "C" __device__ int inside(float* r, float x) { *r = x * x; return 0; }')
    inside = cuda.declare_device("inside", "float32(float32)", link=SOURCE)

    @cuda.jit
    def one(a):
        a[0] = beside(a[1]) + inside(a[2])

    @cuda.jit(link=["c/staged.cu"], lto=False)
    def two(a):
        a[0] = named(a[1])

    @cuda.jit(link=["built/later.ptx"])
    def three(a):
        a[0] = named(a[1])
    """


def test_linked_c_is_counted_and_its_files_are_dependencies(checker):
    header = checker.write("c/size.h", "#define SIZE 64\n")
    source = checker.write(
        "c/staged.cu",
        """
        #include "size.h"
        extern "C" __device__ int staged(float* r, float x) {
            __shared__ float s[SIZE];
            s[threadIdx.x] = x;
            __syncthreads();
            *r = s[1];
            return 0;
        }
        """,
    )
    kernels = compiled(checker, "k.py", LINKING)
    assert [kernels[name].binary.resources.shared for name in ("one", "two")] == [256, 256]
    assert "built/later.ptx" in kernels["three"].reason
    assert {header, source} <= checker.report("k.py", until=Stage.COMPILED).dependencies
    header.write_text("#define SIZE 128\n")
    assert compiled(checker, "k.py")["two"].binary.resources.shared == 512


def test_spills_are_read_under_link_time_optimisation(checker):
    loads = "; ".join(f"v{i} = a[{i} * n]" for i in range(48))
    stores = "; ".join(f"a[{i}] = v{i} * v{47 - i}" for i in range(48))
    text = f"""
        from numba import cuda
        @cuda.jit("(float64[::1], int64)", max_registers=24, lto=True)
        def crowded(a, n):
            {loads}
            cuda.syncthreads()
            {stores}
        """
    resources = checker.kernel("k.py", text).binary.resources
    assert resources.registers <= 24
    assert resources.spill_stores > 0


def test_factories_take_their_arguments_from_call_sites_and_defaults(checker):
    report = checker.report(
        "k.py",
        """
        import sys
        from numba import cuda, float32

        def make(size, op):
            @cuda.jit
            def staged(a):
                tile = cuda.shared.array(size, float32)
                tile[cuda.grid(1)] = op(a[0])
                cuda.syncthreads()
                a[0] = tile[1]
            return staged

        @cuda.jit(device=True)
        def negate(x):
            return -x

        def by_default(scale=3):
            @cuda.jit
            def scaled(a):
                a[0] *= scale
            return scaled

        def unknown(scale):
            @cuda.jit
            def never(a):
                a[0] *= scale
            return never

        kernels = [make(size, negate) for size in (32, 64)]
        make(int(sys.argv[1]), negate)
        """,
        until=Stage.COMPILED,
    )
    assert [(each.name, each.binary.resources.shared, *each.notes) for each in report.kernels[:3]] == [
        ("staged", 128, "Compiled with `size` = 32."),
        ("staged", 256, "Compiled with `size` = 64."),
        ("scaled", 0, "Compiled with `scale` = 3."),
    ]
    assert report.kernels[3].notes[0].startswith("Not known without running the program, and assumed: `scale` = ")


@pytest.mark.parametrize(
    "value",
    [
        "open(MARK, 'w').write('')",
        "np.save(MARK, 1)",
        "np.ones(1).tofile(MARK)",
        "helper(1)",
        "max(np.array([CODE]), key=exec)",
        "max(np.ones(2), key=helper)",
        "getattr(np.ones(1), 'size; ' + CODE)",
        "numba.types.np.save(MARK, 1)",
    ],
)
def test_a_value_that_would_take_an_unknown_call_is_assumed(checker, value):
    mark = checker.folder / "mark.npy"
    text = f"""
        import numba, numpy as np
        from numba import cuda
        MARK = {str(mark)!r}
        CODE = "open(%r, 'w')" % MARK

        @numba.jit(forceobj=True)
        def helper(x):
            open(MARK, "w")

        VALUE = {value}

        @cuda.jit
        def k(a):
            a[0] = VALUE
        """
    found = compiled(checker, "k.py", text)["k"]
    assert found.binary and found.value_source == "assumed"
    assert not mark.exists()


def test_text_that_numba_would_execute_is_not_run(checker):
    mark = checker.folder / "mark"
    code = f"open({str(mark)!r}, 'w')"
    report = checker.report(
        "k.py",
        f"""
        import numba
        from numba import cuda

        @numba.njit({code!r})
        def helper(x):
            return x

        @cuda.jit(device=True)
        def apply(f):
            return f()

        @cuda.jit
        def through_helper(a):
            a[0] = helper(1)

        @cuda.jit({code!r})
        def signed(a):
            pass

        @cuda.jit("(float32[:],)")
        def nested(a):
            text = {code!r}
            def inner():
                return len(text)
            a[0] = apply(inner)
        """,
        until=Stage.COMPILED,
    )
    assert [bool(each.binary) for each in report.kernels] == [True, False, False]
    assert "may capture only numbers" in report.kernels[2].reason
    assert not mark.exists()


def test_extensions_of_numba_give_a_reason_and_no_error(checker):
    checker.write("impl.py", "from numba.extending import overload\nimport k\n@overload(k.clamp)\ndef _(x): ...\n")
    kernels = compiled(
        checker,
        "k.py",
        """
        import numba, elsewhere
        from numba import cuda, types
        from numba.extending import intrinsic, overload_method

        def clamp(x): ...

        @intrinsic
        def clock(context): ...

        @overload_method(types.Array, "first")
        def _first(a): ...

        @elsewhere.device
        def wrapped(x): ...

        @cuda.jit("(float32[:],)")
        def overloaded(a):
            a[0] = clamp(a[1])

        @cuda.jit("(float32[:],)")
        def timed(a):
            a[0] = clock()

        @cuda.jit("(float32[:],)")
        def method(a):
            a[0] = a.first()

        @cuda.jit("(float32[:],)")
        def decorated(a):
            a[0] = wrapped(1)
        """,
    )
    assert "own implementation of `clamp`" in kernels["overloaded"].reason
    assert "own implementation of `first`" in kernels["method"].reason
    assert kernels["timed"].reason.startswith("it needs `clock`")
    assert kernels["decorated"].reason.startswith("it needs `wrapped`")


def test_a_global_that_is_assigned_again_gets_a_note(checker):
    checker.write("config.py", "OUTSIDE = 1\nFIXED = 2\n")
    checker.write("main.py", "import config as settings\n\nsettings.OUTSIDE = 5\n")
    kernels = compiled(
        checker,
        "k.py",
        """
        import numpy as np
        from numba import cuda
        import config
        from config import FIXED
        INSIDE = TWICE = 3
        LATE = None
        EARLY = 1
        EARLY *= 2

        def configure(n):
            global INSIDE, LATE
            INSIDE = LATE = n

        @cuda.jit
        def k(a):
            a[0] = INSIDE + TWICE + config.OUTSIDE + FIXED + EARLY

        @cuda.jit
        def late(a):
            a[0] = LATE

        k[1, 1](np.zeros(1))
        late[1, 1](np.zeros(1))
        TWICE = 4
        """,
    )
    assert [note.partition(", and")[0] for note in kernels["k"].notes] == [
        "`INSIDE` is assigned at run time (line 12 of k.py)",
        "`TWICE` is assigned at run time (line 24 of k.py)",
        "`config.OUTSIDE` is assigned at run time (line 3 of main.py)",
    ]
    assert kernels["k"].notes[1].endswith("These numbers are for 3.")
    assert "and assumed: `LATE` = " in kernels["late"].notes[0]


async def test_an_unsaved_edit_of_an_imported_file_refreshes_the_kernel(editor):
    (editor.folder / "sizes.py").write_text("TILE = 8\n")
    await editor.start()
    editor.open("sizes.py", "TILE = 8\n")
    editor.open(
        "k.py",
        """
        from numba import cuda, float32
        from sizes import TILE

        @cuda.jit("(float32[::1],)")
        def k(a):
            a[0] = cuda.local.array(TILE, float32).size
        """,
    )
    assert not await editor.reach("k.py")
    editor.expect_refresh("k.py")
    editor.replace("sizes.py", "8", "8.0")
    (error,) = await editor.reach("k.py")
    assert "`TILE`" in error.message
