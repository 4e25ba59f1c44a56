import asyncio
from pathlib import Path

import pytest

from kernelsight.engine.editing.focus import MIN_KERNELS, focus
from kernelsight.engine.editing.history import History
from kernelsight.engine.editing.previews import is_preview
from kernelsight.engine.editing.versions import Attention
from kernelsight.engine.report import Stage
from kernelsight.model.jobs import NvccJob
from kernelsight.model.text import Source
from kernelsight.toolchain import capacity
from kernelsight.views.hover import hover
from kernelsight.views.lens import lenses
from support.programs import SHARES_A_FUNCTION

TEMPLATE = """#include <vector>
std::vector<float> table(4);
template <int N> __global__ void fill(float* a) { for (int i = 0; i < N; ++i) a[i * 9] = 3.0f; }
__global__ void other(float* a) { a[0] = 1; }
void run(float* a) { fill<2><<<1, 64>>>(a); fill<5><<<1, 64>>>(a); }
"""
CUDA = "__global__ void k{0}(float* a) {{ a[0] *= {0}.5f; }}\nvoid run{0}(float* a) {{ k{0}<<<1, 64>>>(a); }}\n"
CUPY = 'c{0} = cupy.RawKernel("extern \\"C\\" __global__ void k{0}(float* a) {{ a[0] *= {0}.5f; }}", "k{0}")\n'
NUMBA = "@cuda.jit\ndef k{0}(a):\n    a[0] *= {0}.5\ndef run{0}():\n    k{0}[1, 64](data)\n"


def many(each):
    return "".join(map(each.format, range(MIN_KERNELS)))


@pytest.fixture(autouse=True)
def _two_workers(monkeypatch):
    monkeypatch.setattr(capacity, "workers", lambda: 2)


def counts(kernels):
    return [(each.name, each.signature, each.binary.resources.registers, each.binary.instructions) for each in kernels]


async def previewed(typist, name, text, enough=lambda report: any(map(is_preview, report.kernels))):
    """The first report that is `enough`, and the last. The whole file's compile is held back until then."""
    seen, early = asyncio.Event(), []

    async def hold(job):
        if isinstance(job, NvccJob):
            await asyncio.wait_for(seen.wait(), 120)

    def heard(report):
        if enough(report):
            early.append(report)
            seen.set()

    typist.before_running = hold
    final = await typist.type(name, text, heard)
    typist.before_running = None
    assert not any(is_preview(k) for each in typist.reports if each.stage > Stage.PLANNED for k in each.kernels)
    return early[0], final


def previews(typist):
    return {(k.name, k.signature) for report in typist.reports for k in report.kernels if is_preview(k)}


async def test_an_edited_template_is_previewed_with_a_label_until_nvcc_has_its_counts(typist):
    first = await typist.type("k.cu", TEMPLATE)
    early, final = await previewed(typist, "k.cu", TEMPLATE.replace("= 3.0f", "*= a[i + 70]"))
    assert counts(filter(is_preview, early.kernels)) == counts(final.kernels[:1]) != counts(first.kernels[:1])
    assert "compiled alone" in hover(early, TEMPLATE.index("fill")).markdown
    history, titles = History(), []
    for report in (first, early, final):
        history.note(report)
        titles.append([lenses(each, None, ())[0].title.split()[0] for each in history.shown(report.source, report)])
    assert titles[1] == ["Preview:", "Stale:"]
    assert all(each.isdigit() for each in titles[2])


async def test_the_instantiation_that_was_picked_is_the_one_previewed(typist):
    await typist.type("k.cu", TEMPLATE)
    typist.attention = Attention(signatures=frozenset({"fill<5>(float*)"}))
    await previewed(typist, "k.cu", TEMPLATE.replace("3.0f", "4.0f"))
    assert previews(typist) == {("fill", "fill<5>(float*)")}


async def test_an_edit_to_a_device_function_previews_the_kernels_that_reach_it(typist):
    text = (
        "__device__ float inner(float a) { return a * 3.5f; }\n__device__ float outer(float a) { return inner(a); }\n"
    )
    text += many(CUDA).replace("4.5f", "outer(a[1])").replace("7.5f", "inner(a[1])")
    await typist.type("k.cu", text)
    await previewed(typist, "k.cu", text.replace("a * 3.5f", "a / 3.5f"))
    assert {name for name, _ in previews(typist)} == {"k4", "k7"}


async def test_an_error_in_the_edited_kernel_comes_from_the_whole_file_and_gives_no_preview(typist):
    text = "int host() { return 1; }\n__global__ void k(int* a) { a[0] = 2; }\n"
    await typist.type("k.cu", text)
    final = await typist.type("k.cu", text.replace("= 2", "= host() * a[9]"))
    assert ({each.rule for each in final.findings}, previews(typist)) == ({"compile-error"}, set())


async def test_a_preview_does_not_outlast_an_error_elsewhere(typist):
    text = (
        "__global__ void other(int* a) { a[0] = 1; }\n__global__ void k(int* a) { a[0] = 2; }\nstatic_assert(true);\n"
    )
    first = await typist.type("k.cu", text)
    early, final = await previewed(typist, "k.cu", text.replace("= 2", "= a[9]").replace("true", "false"))
    assert {each.rule for each in final.findings} == {"compile-error"}
    history = History()
    for report in (first, early, final):
        history.note(report)
    assert [(each.stale, each.kernel) for each in history.shown(final.source, final)] == [
        (True, k) for k in first.kernels
    ]


async def test_a_kernel_whose_preview_was_wrong_gets_none_at_its_next_edit(typist):
    await typist.type("k.cu", SHARES_A_FUNCTION)
    early, final = await previewed(typist, "k.cu", SHARES_A_FUNCTION.replace("+ 2", "+ 3"))
    assert counts(early.kernels) != counts(final.kernels[:1])
    await typist.type("k.cu", SHARES_A_FUNCTION.replace("+ 2", "+ 4"))
    assert previews(typist) == set()


FAULTY = """__global__ void first(float* a) {
    a[threadIdx.x] = a[threadIdx.x] * 0.37 + 0.1;
}
__global__ void second(float* a) {
    a[threadIdx.x] = a[threadIdx.x] * 0.73 + 0.2;
}
"""


def places(report):
    return [(each.rule, each.kernel, each.span.line, each.span.text) for each in report.findings]


@pytest.mark.parametrize(("old", "new"), [("0.37 + 0.1", "0.37f\n + 0.1f"), ("{\n", "{\n    a[99] = 1;\n")])
async def test_the_edited_kernels_findings_come_before_the_whole_file_with_the_others_moved(old, new, typist):
    await typist.type("k.cu", FAULTY)
    early, final = await previewed(typist, "k.cu", FAULTY.replace(old, new, 1), lambda report: report.provisional)
    assert places(early) == places(final) != []
    assert not early.findings[-1].fixes


async def test_the_fix_at_the_cursor_comes_before_the_whole_file_and_stays_on_offer(typist):
    def fixes(report):
        return [(fix.title, fix.edits) for each in report.findings if each.kernel == "first" for fix in each.fixes]

    await typist.type("k.cu", FAULTY)
    early, final = await previewed(typist, "k.cu", FAULTY.replace("{\n", "{\n    a[99] = 1;\n", 1), fixes)
    assert fixes(early) == fixes(final)
    assert all(map(fixes, typist.reports[typist.reports.index(early) :]))


async def test_of_many_kernels_only_the_edited_one_is_compiled_alone_and_disassembled(typist):
    await typist.type("k.cu", many(CUDA))
    early, final = await previewed(typist, "k.cu", many(CUDA).replace("4.5f", "\na[7] + 4.5f"), lambda r: r.provisional)
    assert counts(filter(is_preview, early.kernels)) == counts([final.kernels[4]])
    ran = [type(job).__name__ for job in typist.ran]
    assert ran[:2] == ["CutJob", "DisassemblyJob"] and sorted(ran[2:]) == ["DryRunJob", "NvccJob"]
    assert all(
        {place.line for place in k.listing.by_place} <= {p.line for p in k.extent[0].places} for k in final.kernels
    )


async def test_of_many_python_kernels_the_edited_one_is_compiled_once_and_no_other(typist):
    text = "import cupy\n" + many(CUPY)
    await typist.type("k.py", text)
    final = await typist.type("k.py", text.replace("4.5f", "a[7] + 4.5f"))
    assert [type(job).__name__ for job in typist.ran] == ["AgentJob", "DisassemblyJob", "DryRunJob"]
    assert all(each.listing and not is_preview(each) for each in final.kernels)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_focus_keeps_positions_and_whatever_leads_to_the_edited_kernel(newline):
    text = ("data = 1\n" + many(NUMBA) + "def main():\n    run4()\n    k5[1, 1](data)\n").replace("\n", newline)
    names = [f"k{at}" for at in range(MIN_KERNELS)]

    def cut(old, new):
        return focus(Source(Path("/k.py"), text), Source(Path("/k.py"), text.replace(old, new)), names)

    part = cut("4.5", "4.7")
    kept = [line for line in part.source.text.splitlines() if line.startswith(("def", "data"))]
    assert kept == ["data = 1", "def k4(a):", "def run4():", "def main():"]
    assert part.source.lines.starts == part.edit.source.lines.starts
    assert part.edit.text == "7"
    assert cut("4.5", "4.5  # a remark") is cut("data = 1", "data = 2") is cut("4.5", "(") is cut(".5", ".7") is None
