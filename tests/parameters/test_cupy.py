"""A number that is formatted into CuPy source, or a constant of that source, becomes a parameter."""

import pytest

from support.checking import clean
from support.parameters import CURSOR, passed, refusal

HEAD = 'extern "C" __global__ void scale'
DATA = "import sys\nimport cupy as cp\nx = cp.arange(32, dtype=cp.{})\n"
SHOW = "\nprint([repr(each) for each in x.tolist()[:6]])\n"
LAUNCH = "((1,), (32,), (x,))"
DTYPES = {"float": "float32", "double": "float64", "int": "int32", "long long": "int64", "unsigned": "uint32"}


def program(code, kind="float"):
    code = clean(code).replace("HEAD", f"{HEAD}({kind}* x)").replace("AT", "x[threadIdx.x]").replace("(...)", LAUNCH)
    return {"app.py": DATA.format(DTYPES[kind]) + code + SHOW}


def for_values(statement, kind, values):
    """`statement` has the field `{v}` or its like."""
    source = f"f'HEAD {{{{ {statement.replace('{v', '{' + CURSOR + 'v', 1)} }}}}'"
    return program(
        f"def apply(v):\n    cp.RawKernel({source}, 'scale')(...)\nfor each in {values}:\n    apply(each)", kind
    )


@pytest.mark.parametrize(
    ("statement", "kind", "values", "argument"),
    [
        ("AT *= {v};", "double", "(1, 0.5, 0.25, 2)", "cp.float64(v)"),
        ("AT *= {v};", "float", "(3, 0.1, 7)", "cp.float64(v)"),
        ("AT *= {v};", "float", "(3, 5, 7)", "cp.float32(v)"),
        ("AT = fmaxf(AT, {v});", "float", "(1, 2.3)", "cp.float32(v)"),
        ("AT = AT > {v} ? {v} : AT;", "float", "(3, 1.1)", "cp.float64(v)"),
        ("AT = (AT + 7) % {v};", "long long", "cp.array([2**35 + 1, 5])", "cp.int64(v)"),
        ("AT = AT * {v} + 1;", "int", "__import__('json').loads('[0.5, 3]')", "cp.float64(v)"),
        ("AT *= {v};", "int", "(3, 0.5, 7)", "cp.float64(v)"),
        ("AT += {v};", "long long", "(1, 5_000_000_000, -7)", "cp.int64(v)"),
        ("AT -= -{v} * 2;", "int", "(1, 2, 3)", "cp.int32(v)"),
        ("AT = AT - {v} * {v};", "int", "(1, -2, 3)", "(x, cp.int32(v))"),
        ("AT = threadIdx.x - {v} < 3;", "int", "(1, -2, 3)", "cp.int32(v)"),
        ("AT /= {v}.0f;", "float", "(3, 7, -9)", "cp.float32(v)"),
        ("AT += {v}u;", "unsigned", "(3, 4_000_000_000, 9)", "cp.uint32(v)"),
        ("AT *= 1e-{v}f;", "float", "(1, 2, 3)", 'cp.float32(float(f"1e-{v}"))'),
        ("AT *= 0.{v:03d};", "double", "(1, 25, 300)", 'cp.float64(float(f"0.{v:03d}"))'),
        ("AT += {v}000;", "int", "(1, 2, 3)", 'cp.int32(int(f"{v}000"))'),
        ("AT *= {v:.2f};", "double", "(2.675, 1 / 3, 0.125)", "cp.float64(round(v, 2))"),
        ("AT *= {v:.3g};", "double", "(1234.5, 1 / 3, 2)", 'cp.float64(float(format(v, ".3g")))'),
        ("AT *= {v!s};", "double", "cp.array([0.1, 0.3], cp.float32)", "cp.float64(float(str(v)))"),
        ("constexpr float by = {v}; AT *= by;", "float", "(1, 0.1, 3)", "(float* x, float by) {{  x["),
        ("const int by = {v}; AT *= by;", "float", "(1, 2.7, -3)", "const int by = v;"),
        ("const int by = {v}; AT *= by;", "float", "(1, 2, -3)", "(x, cp.int32(v))"),
        ("int v = 2; AT *= v + {v};", "int", "(1, 2, 3)", "int v_value"),
    ],
)
def test_the_parameter_holds_every_value_as_it_was_written(checker, statement, kind, values, argument):
    proposal, text = passed(checker, for_values(statement, kind, values))
    assert argument in text
    assert (proposal.safe, proposal.changes_results) == (True, False)


@pytest.mark.parametrize(
    ("statement", "kind", "values", "why"),
    [
        ("AT = threadIdx.x / {v};", "double", "(2, 0.5, 4)", "computes differently"),
        ("AT = (threadIdx.x - {v}) / 3;", "long long", "(2, 5_000_000_000)", "computes differently"),
        ("AT += {v}u;", "long long", "(2, -3)", "negative"),
        ("AT += {v:03d};", "int", "(7, 10, 11)", "octal"),
        ("AT += 0x{v:x};", "int", "(7, 16, 17)", "plain decimal"),
        ("AT += {v}.{v};", "double", "(7, 16, 17)", "several fields"),
        ("switch (AT) {{ case {v}: AT = 0; }}", "int", "(1, 2, 3)", "`case`"),
    ],
)
def test_no_one_type_may_stand_for_these(checker, statement, kind, values, why):
    assert why in refusal(checker, for_values(statement, kind, values))


def test_whole_numbers_that_float32_arithmetic_took_may_round_otherwise(checker):
    proposal, _ = passed(checker, for_values("AT = AT * {v} + 1.0f;", "float", "(2, 0.5)"))
    assert proposal.changes_results


@pytest.mark.parametrize(
    ("given", "statement", "kind", "runs", "assumes", "then"),
    [
        ("int(sys.argv[1])", "AT = threadIdx.x % {v};", "int", (3, -3, 2**32 + 2), "needs -2^31 <= v < 2^31", "assert"),
        ("int(sys.argv[1])", "AT += {v};", "int", (3, -3, 2**32 + 2), "", "cp.int64(v)"),
        ("float(sys.argv[1])", "AT = AT / {v};", "int", (2, 0.5), "", "cp.float64(v)"),
        ("eval(sys.argv[1])", "AT *= {v};", "double", (2, 0.5, 2**40), "", "cp.float64(v)"),
        (
            "eval(sys.argv[1])",
            "AT = AT / {v};",
            "int",
            (2, 0.5, 2.0),
            "needs a whole number, -2^31 <= v < 2^31",
            "isin",
        ),
        (
            "eval(sys.argv[1])",
            "AT += {v};",
            "long long",
            (2**60 + 1, 0.5),
            "needs a whole number, -2^63 <= v < 2^63",
            "64",
        ),
        ("sys.argv[1]", "AT *= {v}f;", "float", (0.1,), "", "cp.float32(float(v))"),
    ],
)
def test_a_value_that_is_not_in_view_is_held_or_asserted(checker, given, statement, kind, runs, assumes, then):
    proposal, text = passed(checker, for_values(statement, kind, f"[{given}]"), [[each] for each in runs])
    assert (proposal.assumes, proposal.safe, then in text) == (assumes, not assumes, True)


FORMATS = {
    "percent": ("s = 'HEAD { AT *= %‸ff; }' % GAIN", "{ x[threadIdx.x] *= gain; }'\n"),
    "percent of several": ("s = 'HEAD { AT = %d + AT * %‸s - %d; }' % (1, (GAIN), 3)", "% (1, 3)"),
    "percent of two": ("s = 'HEAD { AT = %d + AT * %‸sf; }' % (1, GAIN)", "% (1,)"),
    "percent and a remainder": ("s = 'HEAD { AT += threadIdx.x %% 2 * %‸gf; }' % (GAIN,)", "% ()"),
    "percent that truncates": ("s = 'HEAD { AT *= %‸d; }' % GAIN", "(int(GAIN))"),
    "percent by key": ("s = 'HEAD { AT *= %(‸g)sf + %(h)d; }' % {'g': GAIN, 'h': 1}", "% {'h': 1}"),
    "percent of locals": ("s = 'HEAD { AT *= %(‸GAIN)sf; }' % locals()", "cp.float32(GAIN)"),
    "percent elsewhere": ("T = 'HEAD { AT *= %‸sf; }'\nn = 7 % 4\ns = T % GAIN", "s = T\n"),
    "format": ("s = 'HEAD {{ AT = {} * AT + {‸}f; }}'.format(2, GAIN)", ".format(2)"),
    "format by number": ("s = 'HEAD {{ AT = {‸0}f * AT + {1} + {0}f; }}'.format(GAIN, 2)", ".format(GAIN, 2)"),
    "format by name": ("s = 'HEAD {{ AT *= {‸g}f; }}'.format(g=GAIN / 2)", "cp.float32(GAIN / 2)"),
    "format of a dict": ("p = dict(g=GAIN)\ns = 'HEAD {{ AT *= {‸g}f; }}'.format(**p)", 'cp.float32(p["g"])'),
    "Template": ("import string\nT = string.Template('HEAD { AT *= ${‸g}f; }')\ns = T.substitute(g=GAIN)", "tute()"),
    "replace": ("s = 'HEAD { AT *= @‸G@f; }'.replace('@G@', str(GAIN))", "*= g; }'\n"),
    "a macro": ('s = f"""\n#define G {GAIN}f\nHEAD {{ AT *= ‸G; }}"""', 'f"""\nextern'),
    "a constant": ("s = f'const float G = {GAIN}; HEAD {{ AT *= ‸G; }}'", "float g)"),
    "pieces": ("s = 'HEAD {'\ns += f'AT *= {‸GAIN}f;'\ns += '}'", "cp.float32(GAIN)"),
    "a macro that has the name": ('s = f"""\n#define gain 3\nHEAD {{ AT *= {‸GAIN}f; }}"""', "float gain_value"),
    "no field": ('s = """\n#define STEPS 3\nHEAD { for (int k = 0; k < ‸STEPS; ++k) AT += 1; }"""', "cp.int32(3)"),
}


@pytest.mark.parametrize("case", FORMATS)
def test_every_way_of_formatting(checker, case):
    code, then = FORMATS[case]
    _, text = passed(checker, program(f"GAIN = 2.5\n{code}\ncp.RawKernel(s, 'scale')(...)"), verify=case == "percent")
    assert then in text


SOURCE = "f'HEAD {{ AT *= {‸gain}f; }}'"
MAKE = f"def make(gain):\n    return cp.RawKernel({SOURCE}, 'scale')\n"
ROUTES = {
    "a function that gives the source": (
        f"def source(gain):\n    return {SOURCE}\nk = cp.RawKernel(source(2.5), 'scale')\ngain = 9.0\nk(...)",
        "cp.float32(2.5)",
    ),
    "two kernels of a factory": (MAKE + "a = make(2.5)\nb = make(gain=0.5)\na(...)\nb(...)", "cp.float32(0.5)"),
    "a default and a local": (
        f"def make(by=3.0):\n    gain = by / 2\n    return cp.RawKernel({SOURCE}, 'scale')\n"
        "make()(...)\nmake(1 + 4)(...)",
        "cp.float32((1 + 4) / 2)",
    ),
    "a loop": (MAKE + "for g in (0.5, 3.5):\n    k = make(g)\n    k(...)\n    g = 0", "cp.float32(g)"),
    "an alias": (MAKE + "k = make(2.5)\nother = k\nother(...)", "cp.float32(2.5)"),
    "a name that is used again": (
        MAKE + "k = make(2.5)\nk(...)\nk = cp.RawKernel('HEAD { AT += 1; }', 'scale')\nk(...)",
        f"k{LAUNCH}",
    ),
    "a helper that builds any source": (
        "def build(code, name):\n    return cp.RawKernel(code, name)\ngain = 2.5\n"
        f"build({SOURCE}, 'scale')(...)\nbuild('HEAD {{ AT += 1; }}', 'scale')(...)",
        "cp.float32(gain)",
    ),
    "a helper that launches": (
        MAKE + "def run(k, by):\n    k(...)\nfor g in (0.5, 3.5):\n    run(make(g), g)",
        "cp.float32(by)",
    ),
    "a closure": (
        f"def make(gain):\n    k = cp.RawKernel({SOURCE}, 'scale')\n    return lambda: k(...)\nmake(2.5)()",
        "cp.float32(gain)",
    ),
    "an object": (
        f"""
        class Scaler:
            def __init__(self, gain):
                self.kernel = cp.RawKernel({SOURCE}, 'scale')
                self.factor = gain
            def run(self, gain):
                self.kernel(...)
        s = Scaler(2.5)
        s.run(9)
        s.kernel(...)
        """,
        "cp.float32(s.factor)",
    ),
    "a dataclass": (
        f"""
        import dataclasses
        @dataclasses.dataclass
        class Scaler:
            gain: float
            def __post_init__(self):
                self.kernel = cp.RawKernel({SOURCE.replace("gain", "self.gain")}, 'scale')
            def run(self):
                if self.kernel and x.size:
                    self.kernel(...)
        Scaler(2.5).run()
        """,
        "cp.float32(self.gain)",
    ),
    "arguments in a variable": (MAKE + "given = (x,)\nmake(2.5)((1,), (32,), given)", "(*given, cp.float32(2.5))"),
    "a module": (
        'gain = 2.5\nm = cp.RawModule(code=f"""HEAD {{ AT *= {‸gain}f; }}\n'
        'extern "C" __global__ void add(float* x) {{ AT += 1; }}""")\n'
        "m.get_function('scale')(...)\nm.get_function('add')(...)",
        f"('add'){LAUNCH}",
    ),
    "a launch that is not reached": (
        MAKE + "k = make(2.5)\nk(...)\nif len(sys.argv) > 99 and False:\n    k((2,), (1,), args=(x,))",
        "args=(x, cp.float32(2.5))",
    ),
}


@pytest.mark.parametrize("case", ROUTES)
def test_each_launch_passes_the_value_that_its_kernel_was_made_with(checker, case):
    code, then = ROUTES[case]
    assert then in passed(checker, program(code))[1]


OBJECT = f"class S:\n    def __init__(self, gain):\n        self.k = cp.RawKernel({SOURCE}, 'scale')\n"
LOST = {
    "changed": (f"gain = 2.5\nk = cp.RawKernel({SOURCE}, 'scale')\ngain = 1.5\nk(...)", "may change `gain`"),
    "changed in a loop": (MAKE + "g = 2.5\nk = make(g)\nfor _ in range(2):\n    k(...)\n    g /= 2", "may change"),
    "made in some trips": (MAKE + "for g in (0.5, 1.5):\n    if g < 1:\n        k = make(g)\n    k(...)", "may change"),
    "changed by a call": (
        MAKE + "g = 2.5\ndef decay():\n    global g\n    g /= 2\nk = make(g)\ndecay()\nk(...)",
        "may change",
    ),
    "an item that is changed": (MAKE + "p = {'g': 2.5}\nk = make(p['g'])\np['g'] = 1.5\nk(...)", "may change"),
    "a dictionary that is handed on": (
        MAKE + "p = {'g': 2.5}\nk = make(p['g'])\n(lambda q: q.update(g=1.5))(p)\nk(...)",
        "may change",
    ),
    "an effect": (MAKE + "values = [2.5, 1.5]\nmake(values.pop())(...)", "another value the next time"),
    "made once": (
        f"k = None\ndef run(gain):\n    global k\n    if k is None:\n        k = cp.RawKernel({SOURCE}, 'scale')\n"
        "    k(...)\nrun(2.5)\nrun(1.5)",
        "only in `run`",
    ),
    "not kept in the object": (OBJECT + "    def run(self):\n        self.k(...)\nS(2.5).run()", "only in `__init__`"),
    "changed in the object": (
        OBJECT + "        self.g = gain\n    def run(self):\n        self.k(...)\n        self.g /= 2\nS(2.5).run()",
        "may change `self.g`",
    ),
    "set by name": (OBJECT + "        self.g = gain\ns = S(2.5)\nsetattr(s, 'g', 1.5)\ns.k(...)", "may change"),
    "shadowed": (f"gain = 2.5\nk = cp.RawKernel({SOURCE}, 'scale')\ndef run(gain):\n    k(...)\nrun(1)", "reach"),
    "either of two": (MAKE + "k = make(2.5)\nif len(sys.argv) > 1:\n    k = make(1.5)\nk(...)", "may need"),
    "another kernel too": (
        MAKE + "def run(k):\n    k(...)\nrun(make(2.5))\nrun(cp.RawKernel('HEAD {}', 'scale'))",
        "something else too",
    ),
    "in a list": (MAKE + "k = make(2.5)\nk(...)\nfor each in [k]:\n    each(...)", "cannot be edited"),
    "a shared piece": (
        "gain = 2.5\nTOP = 'HEAD'\ncp.RawKernel(TOP + f'{{ AT *= {‸gain}f; }}', 'scale')(...)\n"
        "cp.RawKernel(TOP + '{}', 'scale')(...)",
        "only a part",
    ),
    "replaced": (f"gain = 2.5\ncp.RawKernel({SOURCE}.replace('gain', 'x'), 'scale')(...)", "`replace`"),
    "worked out": (
        'n = 3\ncp.RawKernel(f"""\n#define N ({n} * 2)\nHEAD {{ AT *= ‸N; }}""", "scale")(...)',
        "formatted in",
    ),
    "an option": (
        "for n in (2, 3):\n    cp.RawKernel('HEAD { AT *= ‸N; }', 'scale', (f'-DN={n}',))(...)",
        "another value",
    ),
}


@pytest.mark.parametrize("case", LOST)
def test_a_launch_that_cannot_pass_that_value_refuses_the_edit(checker, case):
    code, why = LOST[case]
    assert why in refusal(checker, program(code))


def test_a_launch_in_another_module_gets_the_imports_that_it_needs(checker):
    files = {
        "app.py": "from data import x\nfrom lib import scale as k\nGAIN = 1\nk((1,), (32,), (x,))\nprint(x[3])\n",
        "data.py": DATA.format("float32"),
        "lib/__init__.py": "from .kernels import *\n",
        "lib/kernels.py": program("GAIN = 2.5\nscale = cp.RawKernel(f'HEAD {{ AT *= {‸GAIN}f; }}', 'scale')")["app.py"],
    }
    _, text = passed(checker, files)
    assert "from lib.kernels import GAIN as KERNELS_GAIN" in text
    assert "(x, np.float32(KERNELS_GAIN))" in text


def test_another_module_may_change_an_object_that_it_is_handed(checker):
    code = f"import types, tuning\np = types.SimpleNamespace(g=2.5)\n{MAKE}k = make(p.g)\ntuning.decay(p)\nk(...)"
    files = program(code) | {"tuning.py": "def decay(settings):\n    settings.g /= 2\n"}
    assert "line 2 of tuning.py may change `p.g`" in refusal(checker, files)


def test_a_static_assertion_on_the_number_is_made_at_run_time(checker):
    files = for_values('static_assert({v} % 2 == 0 || {v} == 1, "odd"); AT *= {v};', "int", "(2, 4)")
    assert 'assert((v % 2 == 0 || v == 1) && "odd");' in passed(checker, files, verify=True)[1]


def test_line_ends_tabs_and_accents_make_no_difference(checker):
    (text,) = for_values("/* é */ AT = threadIdx.x % {v};", "int", "[int(sys.argv[1])]").values()
    _, after = passed(checker, {"app.py": text.replace("    ", "\t").replace("\n", "\r\n")}, [[3]])
    assert "\tassert -(2**31) <= v < 2**31\r\n\tcp.RawKernel" in after
    assert "\n" not in after.replace("\r\n", "")


@pytest.mark.parametrize("kind", ["double", "float"])
def test_the_fix_all_takes_whole_numbers_and_fractions_alike(checker, kind):
    (text,) = for_values("AT *= {v};", kind, "(1, 0.3, 0.7, 2)").values()
    fix, after = checker.fixed("k.py", text.replace(CURSOR, ""), "recompile-per-value")
    assert fix.in_fix_all
    assert f"({kind}* x, double v)" in after


def test_the_code_around_a_number_tells_nothing_where_its_type_varies(checker):
    source = """f'extern "C" __global__ void scale({kind}* x) {{ AT = AT / {‸v}; }}'"""
    code = f"def make(kind, v):\n    return cp.RawKernel({source}, 'scale')\nmake('float', 2)\nmake('int', 2)(...)"
    assert "cp.int32(2)" in passed(checker, program(code, "int"))[1]


def test_an_elementwise_kernel_takes_it_after_its_inputs(checker):
    source = """
        import cupy as cp
        def shift(x, n, out):
            k = cp.ElementwiseKernel("float32 x", "float32 y", f"y = x + {n}f", "shift")
            k(x, out)
            return k(x)
        for n in (0.5, 1.5, 2.5):
            shift(cp.ones(4, cp.float32), n, cp.ones(4, cp.float32))
    """
    _, text = checker.fixed("k.py", source, "recompile-per-value")
    for piece in ('"float32 x, float32 n_value"', "x + n_value", "k(x, cp.float32(n), out)", "k(x, cp.float32(n))"):
        assert piece in text


def test_a_reduction_may_add_in_another_order_with_one_more_input(checker):
    source = """
        import cupy as cp
        def total(x, by):
            return cp.ReductionKernel("float32 x", "float32 y", f"x * {by}f", "a + b", "y = a", "0", "total")(x)
        for by in (0.5, 1.5, 2.5):
            total(cp.ones(4, cp.float32), by)
    """
    fix, text = checker.fixed("k.py", source, "recompile-per-value")
    assert fix.changes_results
    assert '"total")(x, cp.float32(by))' in text


def test_one_source_with_many_numbers_or_a_value_in_a_name_is_no_recompile(checker):
    checker.marked(
        "k.py",
        """
        import cupy as cp
        def polynomial():
            terms = "".join(f"*x = *x * {c}f + 1;" for c in (0.5, 1.5, 2.5))
            return cp.RawKernel('extern "C" __global__ void p(float* x) {' + terms + "}", "p")
        def named(n):
            return cp.RawKernel(f'extern "C" __global__ void k{n}(int* x) {{ *x += {n}; }}', f"k{n}")
        polynomial(), named(1), named(2), named(3)
        """,
    )
