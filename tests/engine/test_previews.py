import asyncio
from pathlib import Path

import pytest

from kernelsight.engine.editing.focus import MIN_KERNELS, focus
from kernelsight.engine.editing.history import History
from kernelsight.engine.editing.previews import is_preview
from kernelsight.engine.report import Stage
from kernelsight.model.jobs import AgentJob, NvccJob
from kernelsight.model.text import Source
from kernelsight.toolchain import capacity
from kernelsight.views.hover import hover
from kernelsight.views.lens import lenses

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


async def previewed(typist, name, text):
    """The report that first held a preview, and the last. nvcc is held back, so that it cannot come first."""
    seen, early = asyncio.Event(), []

    async def hold(job):
        if isinstance(job, NvccJob):
            await asyncio.wait_for(seen.wait(), 120)

    def heard(report):
        if any(map(is_preview, report.kernels)):
            early.append(report)
            seen.set()

    typist.before_running = hold
    final = await typist.type(name, text, heard)
    assert not any(is_preview(k) for each in typist.reports if each.stage > Stage.PLANNED for k in each.kernels)
    return early[0], final


async def test_an_edited_template_is_previewed_with_a_label_until_nvcc_has_its_counts(typist):
    first = await typist.type("k.cu", TEMPLATE)
    assert not any(isinstance(job, AgentJob) for job in typist.ran)
    early, final = await previewed(typist, "k.cu", TEMPLATE.replace("= 3.0f", "*= a[i + 70]"))
    assert counts(filter(is_preview, early.kernels)) == counts(final.kernels[:2]) != counts(first.kernels[:2])
    assert early.findings == ()
    assert "nvcc has not confirmed it" in hover(early, TEMPLATE.index("fill")).markdown
    assert "Preview:" in hover(early, early.source.text.index("fill<2>")).markdown
    history, titles = History(), []
    for report in (first, early, final):
        history.note(report)
        titles.append([lenses(each, None, ())[0].title.split()[0] for each in history.shown(report.source, report)])
    assert titles[1] == ["Preview:", "Stale:"]
    assert all(each.isdigit() for each in titles[2])


async def test_a_preview_does_not_outlast_an_error_of_nvcc(typist):
    text = "int host() { return 1; }\n__global__ void k(int* a) { a[0] = 2; }\n"
    first = await typist.type("k.cu", text)
    early, final = await previewed(typist, "k.cu", text.replace("= 2", "= host() * a[9]"))
    assert {each.rule for each in final.findings} == {"compile-error"}
    history = History()
    for report in (first, early, final):
        history.note(report)
    (shown,) = history.shown(final.source, final)
    assert (shown.stale, shown.kernel) == (True, first.kernels[0])


async def test_a_kernel_whose_preview_was_wrong_gets_none_at_its_next_edit(typist):
    text = "__global__ void k(int* a) {\n#ifndef __CUDACC_RTC__\na[1] = a[9] / a[8];\n#endif\na[0] = 2; }\n"
    await typist.type("k.cu", text)
    early, final = await previewed(typist, "k.cu", text.replace("= 2", "= 3"))
    assert counts(early.kernels) != counts(final.kernels)
    typist.before_running = None
    await typist.type("k.cu", text.replace("= 2", "= 4"))
    assert not any(is_preview(kernel) for report in typist.reports for kernel in report.kernels)


async def test_of_many_kernels_nvrtc_gets_only_the_edited_one(typist):
    await typist.type("k.cu", many(CUDA))
    early, final = await previewed(typist, "k.cu", many(CUDA).replace("4.5f", "a[7] + 4.5f"))
    assert counts(filter(is_preview, early.kernels)) == counts([final.kernels[4]])
    (job,) = (each for each in typist.ran if isinstance(each, AgentJob))
    assert [at for at in range(MIN_KERNELS) if f"void k{at}(" in job.request] == [4]


async def test_of_many_python_kernels_the_edited_one_is_compiled_once_and_no_other(typist):
    text = "import cupy\n" + many(CUPY)
    await typist.type("k.py", text)
    final = await typist.type("k.py", text.replace("4.5f", "a[7] + 4.5f"))
    assert [type(job).__name__ for job in typist.ran] == ["AgentJob", "DisassemblyJob"]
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
