"""Sources and types that are assumed: their comments, and the errors that no assumption excuses."""

import pytest

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits

TILED = """
import os
import cupy as cp

def make(plan):
    tile = {}
    return cp.RawKernel(
        'extern "C" __global__ void k(float* x) {{ __shared__ float t[%d]; t[threadIdx.x] = *x; '
        '__syncthreads(); *x = t[0]; }}' % (2 * tile,),
        "k",
    )
"""


def test_the_action_pins_a_number_of_the_source(checker):
    report = checker.report("k.py", TILED.format('plan["tile"]'), until=Stage.COMPILED)
    (subject,) = report.subjects
    assert (subject.kernel.value_source, subject.kernel.binary.resources.shared) == ("assumed", 256)
    text = apply_edits(subject.pins[0].edits)[report.source.path].text
    assert "    # kernelsight: assume tile = 32\n    return" in text
    kernel = checker.kernel("k.py", text.replace("= 32", "= 100"))
    assert (kernel.value_source, kernel.signature_source, kernel.binary.resources.shared) == ("likely", "declared", 800)


def test_a_setting_keeps_its_default(checker):
    kernel = checker.kernel("k.py", TILED.format('int(os.getenv("TILE", "8"))'))
    assert (kernel.value_source, kernel.binary.resources.shared) == ("likely", 64)


def test_a_statement_is_not_made_up_but_can_be_given(checker):
    text = """
        import cupy as cp
        def make(body):
            return cp.RawKernel('extern "C" __global__ void k(int* x) { %s; }' % body, "k")
        """
    assert "(k.py, line 2); give it with `# kernelsight: assume body = ...`" in checker.kernel("k.py", text).reason
    assert checker.kernel("k.py", f'{text}# kernelsight: assume body = "*x = 1"').binary


BROKEN = {
    "'void k() { if (1) { }'": ("{", "is missing"),
    "'void k(int* x) { *x = %d * offset; }' % (n,)": ("offset", "undefined"),
    "'void k(int* x) {{ *x = {size}; }}'.format(count=n)": ("{size", "no `size`"),
    "'void k(int* x) { *x = 1; }'.format()": ("{ *x = 1;", "Write `{{`"),
    "'void k(int* x) { *x = *x % 2 + %d; }' % (n,)": ("% 2", "Write `%%`"),
    "'void k(int* x) { *x = %(size)d; }' % {'count': n}": ("%(size)", "no `size`"),
    "string.Template('void k(int* x) { *x = $size; }').substitute(count=n)": ("$size", "no `size`"),
    "f'void k(int* x) {{ *x = {size}; }}'": ("size", "not defined"),
}


@pytest.mark.parametrize("source", BROKEN)
def test_an_error_that_no_value_can_mend(checker, source):
    text = f"import string, cupy\ndef make(n):\n    return cupy.RawKernel('extern \"C\" __global__ ' + ({source}), 'k')"
    (finding,) = checker.report("k.py", text, until=Stage.COMPILED).findings
    assert (finding.rule, finding.severity, finding.span.text) == ("compile-error", "error", BROKEN[source][0])
    assert BROKEN[source][1] in finding.message


def test_with_assumed_types_only_what_no_type_can_mend_is_an_error(checker):
    report = checker.marked(
        "k.py",
        """
        import cupy as cp
        from cupyx import jit

        misspelt = cp.ElementwiseKernel("T x", "T y", "y = x * gian")
        #                                                      ^^^^ compile-error
        for_structs = cp.ElementwiseKernel("T x", "T y", "y = x.first")

        @jit.rawkernel()
        def transpiled(x):
            x[0] = gian
        #          ^^^^ compile-error
        """,
        until=Stage.COMPILED,
    )
    assert "(k.py, line 5: " in report.kernels[1].reason and "kernelsight: signature" in report.kernels[1].reason


def test_each_name_of_a_helper_that_cannot_be_read_is_listed(checker):
    text = """
        import re
        import cupy

        def launch(name, tensor):
            code = globals()[name]
            while found := re.search("SIZE", code):
                code = code.replace(found.group(), str(tensor.size()))
            return cupy.RawKernel(code, name)

        def forward(x):
            launch("rearrange", x)((1,), (1,), ())
            launch("update", x)((1,), (1,), ())
    """
    kernels = checker.report("k.py", text).kernels
    assert [each.name for each in kernels] == ["rearrange", "update"]
    assert "the argument `x` of `forward`" in kernels[0].reason
