"""A global or a closure value of a numba kernel becomes a parameter."""

import textwrap

import pytest

from support import on_cpu
from support.checking import clean
from support.parameters import passed, refusal

TOP = "import sys\nimport numpy as np\nfrom numba import cuda\n"
KERNEL = "@cuda.jit\ndef scale(x):\n    x[cuda.grid(1)] *= ‸GAIN\n"
FILTERS = f"{TOP}GAIN = 2.5\n{KERNEL}"
DATA = "import numpy as np\nx = np.arange(4.0)\n"


def script(code):
    return {"app.py": f"{TOP}{DATA}{clean(code)}\nprint(x)\n"}


def project(code, **more):
    files = {
        "pkg/__init__.py": "from .gpu.filters import scale\n",
        "pkg/gpu/__init__.py": "",
        "pkg/gpu/filters.py": FILTERS,
    }
    return {
        "app.py": f"{DATA}{clean(code)}\nprint(x)\n",
        **files,
        **{f"{name}.py": text for name, text in more.items()},
    }


def test_every_import_of_the_kernel_is_followed(checker):
    users = {
        "reexport": ("from pkg import scale", "scale", "\nfrom pkg.gpu.filters import GAIN\n"),
        "renamed": ("from pkg.gpu.filters import scale as s", "s", "import GAIN, scale as s\n"),
        "module": ("import pkg.gpu.filters as f", "f.scale", "(x, f.GAIN)"),
        "dotted": ("import pkg.gpu.filters", "pkg.gpu.filters.scale", "(x, pkg.gpu.filters.GAIN)"),
        "package": ("import pkg", "pkg.scale", "import pkg\nfrom pkg.gpu.filters import GAIN\n"),
        "star": ("from pkg.gpu.filters import *", "scale", "    scale[1, 4](x, GAIN)"),
        "taken": ("from pkg import scale\nGAIN = 7", "scale", "(x, FILTERS_GAIN)"),
        "alias": ("from renamed import s\nconfigured = s", "configured", "configured[1, 4](x, GAIN)"),
        "other": ("from numba import cuda\n@cuda.jit\ndef scale(x):\n    x[1] += 1", "scale", "scale[1, 4](x)"),
    }
    more = {name: f"{top}\ndef run(x):\n    {kernel}[1, 4](x)\n" for name, (top, kernel, _) in users.items()}
    more["other"] = more["other"].replace("x[1]", "x[cuda.grid(1)]")
    files = project("".join(f"import {name}\n{name}.run(x)\n" for name in users), **more)
    _, text = passed(checker, files, verify=True)
    assert [name for name, (*_, then) in users.items() if then not in text] == []


def test_a_launch_beside_a_package_is_found_with_no_mark_of_a_project(checker):
    files = project("from pkg import scale\nscale[1, 4](x)")
    assert "scale[1, 4](x, GAIN)" in passed(checker, files, marked=False)[1]


CASES = {
    "launches of any form": (
        f"GAIN = 2.5\n{KERNEL}ready = scale[1, 4]\nready(x)\ngiven = [x]\nscale[1, 4](*given)\nscale.forall(4)(x)",
        "(*given, GAIN)",
    ),
    "a helper of another kernel too": (
        """
        GAIN = 3
        @cuda.jit(device=True)
        def boosted(v):
            return v * ‸GAIN
        @cuda.jit
        def first(x, gain):
            x[cuda.grid(1)] = boosted(x[cuda.grid(1)]) + gain
        @cuda.jit
        def second(x):
            x[cuda.grid(1)] += boosted(1.0)
        first[1, 4](x, 1.0)
        second[1, 4](x)
        """,
        "boosted(1.0, GAIN)",
    ),
    "a factory of whole numbers and fractions": (
        """
        def make(gain, unused=0):
            def scale(x):
                x[cuda.grid(1)] *= ‸gain
            return cuda.jit(scale)
        double = make(2)
        for gain in (0.5, 0.25):
            make(gain / 2)[1, 4](x)
            double[1, 4](x)
        """,
        "double[1, 4](x, 2)",
    ),
    "a table": (
        "T = np.zeros(4)\nT[2] = 5\n@cuda.jit\ndef k(x):\n    x[cuda.grid(1)] += ‸T[cuda.grid(1)]\nk[1, 4](x)",
        "cuda.to_device(T)",
    ),
    "made in a loop": ("for GAIN in (2, 0.5):\n" + textwrap.indent(f"{KERNEL}scale[1, 4](x)", "    "), "(x, GAIN)"),
    "a NumPy number": (f"GAIN = np.float32(0.1)\n{KERNEL}scale[1, 4](x)", "(x, GAIN)"),
    "defined after the kernel": (f"{KERNEL}GAIN = 2.5\nscale[1, 4](x)", "(x, GAIN)"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_launch_passes_what_the_kernel_had(checker, case):
    code, then = CASES[case]
    assert then in passed(checker, script(code))[1]


FACTORY = "def make(gain):\n    @cuda.jit{}\n    def scale(x):\n        x[0] *= ‸gain\n    return scale\n"
REFUSED = {
    "assigned again": (script(f"GAIN = 2.5\n{KERNEL}scale[1, 4](x)\nGAIN = 3.5\nscale[1, 4](x)"), "may change `GAIN`"),
    "assigned from outside": (
        project("import pkg.gpu.filters as f\nf.scale[1, 4](x)\nf.GAIN = 3.5\nf.scale[1, 4](x)"),
        "may change `GAIN`",
    ),
    "shadowed": (script(f"GAIN = 2.5\n{KERNEL}def run(GAIN):\n    scale[1, 4](x)\nrun(1)"), "out of its reach"),
    "a table that is written": (
        script("T = np.ones(4)\n@cuda.jit\ndef k(x):\n    x[0] += ‸T[1]\nk[1, 1](x)\nT[1] = 5\nk[1, 1](x)"),
        "may change `T`",
    ),
    "a mixed table": (
        script("T = (1, 0.5)\n@cuda.jit\ndef k(x):\n    x[‸T[0]] += T[1]\nk[1, 1](x)"),
        "different types",
    ),
    "one signature": (
        script(FACTORY.format('("(float64[::1],)")') + "make(1)[1, 1](x)\nmake(0.5)[1, 1](x)"),
        "several types",
    ),
    "in a dictionary": (project("from pkg import scale\nALL = {'s': scale}\nALL['s'][1, 4](x)"), "line 4 of app.py"),
    "by getattr": (project("import pkg\ngetattr(pkg, 'sc' + 'ale')[1, 4](x)"), "line 4 of app.py"),
    "through importlib": (
        project("import importlib\nm = importlib.import_module('pkg')\nm.scale[1, 4](x)"),
        "line 5 of app.py",
    ),
    "through an argument": (project("import pkg\ndef run(m):\n    m.scale[1, 4](x)\nrun(pkg)"), "line 5 of app.py"),
    "or a fallback": (project("try:\n    from pkg import scale\nexcept ImportError:\n    scale = print"), "line 4"),
    "a broken file": (project("from pkg import scale\nscale[1, 4](x"), "syntax error"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_be_edited_refuses_the_edit(checker, case):
    files, why = REFUSED[case]
    assert why in refusal(checker, files)


def test_line_ends_tabs_and_accents_make_no_difference(checker):
    files = project("def run():\n\tfrom pkg import scale  # é\n\tü = x; scale[1, 4](ü)\nrun()")
    _, text = passed(checker, {name: each.replace("\n", "\r\n") for name, each in files.items()})
    assert "# é\r\n\tfrom pkg.gpu.filters import GAIN\r\n\tü = x; scale[1, 4](ü, GAIN)\r\n" in text


def test_a_broken_file_that_does_not_import_the_kernel_is_no_obstacle(checker):
    assert "(x, GAIN)" in passed(checker, project("from pkg import scale\nscale[1, 4](x)", old='print "scale"'))[1]


def test_a_name_that_a_star_does_not_import_is_imported_by_itself(checker):
    files = project("from pkg.gpu.filters import *\nscale[1, 4](x)")
    files["pkg/gpu/filters.py"] += '__all__ = ["scale"]\n'
    assert "import *\nfrom pkg.gpu.filters import GAIN\n" in passed(checker, files)[1]


def test_a_kernel_leaves_its_factory_with_all_its_numbers(checker):
    (source,) = script(
        """
        def apply(x, gain, bias):
            @cuda.jit
            def affine(x,):
                x[cuda.grid(1)] = x[cuda.grid(1)] * gain + bias
            affine[1, 4](x)
        for step in (1, 0.5, 3):
            apply(x, step, -step)
        """
    ).values()
    fix, text = checker.fixed("app.py", source, "recompile-per-value")
    assert fix.title.startswith("Make gain and bias runtime parameters")
    assert "\ndef affine(x, gain, bias):" in text
    assert on_cpu.outputs(checker.write("after.py", text)) == on_cpu.outputs(checker.folder / "app.py")


def test_a_kernel_stays_in_its_factory_while_a_global_of_it_changes(checker):
    source = f"""{TOP}
def make(gain):
    @cuda.jit
    def scale(x):
        x[0] = x[0] * gain + step
    return scale
for step in range(3):
    make(step + 0.5)[1, 1](np.ones(4))
"""
    refusals = [each.proposals[0].refusal for each in checker.report("k.py", source).findings]
    assert refusals
    assert all("may change `step`" in each for each in refusals)
