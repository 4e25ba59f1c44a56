"""What a dry run counts, what it says that it left out, and how that is shown."""

import json
import xml.etree.ElementTree as ET

import pytest

from kernelsight.cli.json_dry_run import dry_run
from kernelsight.engine.editing.history import ShownKernel
from kernelsight.engine.jobs.compiler import Runner
from kernelsight.model.jobs import DryRunJob, ToolError
from kernelsight.model.moves import Move
from kernelsight.toolchain import dry_runs
from kernelsight.views import summary
from kernelsight.views.hints import hints
from kernelsight.views.hover import hover
from kernelsight.views.page import page

TEXT = """\
#include <mma.h>
__global__ void product(const float* a, const float* b, float* c, int n) {
    int row = blockIdx.x * 32 + threadIdx.x, column = blockIdx.y * 32 + threadIdx.y;
    float sum = 0.0f;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}
__global__ void flip(const int* place, float* x) {
    __shared__ float tile[32][32];
    tile[threadIdx.y][threadIdx.x] = x[place[threadIdx.x]];
    __syncthreads();
    x[1024 + threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
__global__ void chase(const int* next, int* out) {
    int at = threadIdx.x;
    while (next[at] >= 0) at = next[at];
    out[threadIdx.x] = at;
}
__global__ void waits(int* out) {
    __shared__ unsigned long long gate;
    asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"((unsigned)__cvta_generic_to_shared(&gate)));
    *out += threadIdx.x;
}
__global__ void tensor(const half* a, float* c) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.0f), load_matrix_sync(left, a, 16), load_matrix_sync(right, a, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}
void run(float* x, int* numbers) {
    product<<<dim3(128, 128), dim3(32, 32)>>>(x, x, x, 4096);
    flip<<<1, dim3(32, 32)>>>(numbers, x);
    waits<<<1, 32>>>(numbers);
}
"""


@pytest.fixture(scope="module")
def report(lasting_checker):
    return lasting_checker.report("k.cu", TEXT)


def subject(report, name):
    return next(each for each in report.subjects if each.kernel.name == name)


def test_a_long_loop_is_counted_whole_from_its_first_and_last_trips(report):
    found = json.loads(json.dumps(dry_run(subject(report, "product").kernel)))
    assert (found["flops"], found["bytes_read"], found["bytes_written"]) == (2 * 4096**3, 8 * 4096**3, 4 * 4096**2)
    assert (found["mix"]["global"], found["mix"]["FP32"]) == (2 * 4096 + 1, 4096)
    assert found["left_out"] == [{"kind": "middle trips", "line": 5, "instruction": None}]
    assert {each["argument"]: each["sectors_per_request"] for each in found["accesses"]} == {0: 32, 1: 1, 2: 32}


def test_the_kernel_says_what_was_assumed_and_left_out(report):
    rows = {each.name: dict(summary.details(each)) for each in report.kernels}
    assert rows["product"]["Work"] == "550 GB read and 67.1 MB written in global memory, 137 GFLOP"
    assert rows["product"]["Grid"].startswith("fills the GPU: 62 times")
    assert rows["flip"]["Grid"] == "too small: 1 block for the 132 multiprocessors of the H100 SXM"
    assert rows["chase"]["Executed"].startswith("at least") and "Work" not in rows["chase"]
    assert "256 threads assumed; only the first trips of loops" in rows["chase"]["Dry run"]
    assert "stopped early: it uses `mbarrier`" in rows["waits"]["Dry run"]
    assert "1 tensor" in rows["tensor"]["Executed"] and "no results of `wmma`" in rows["tensor"]["Dry run"]
    assert {each.kernel for each in report.findings} == {"product", "flip"}


def test_the_hover_of_an_access(report):
    def first(needle):
        return hover(report, TEXT.index(needle)).markdown

    assert "Load of 4 bytes per thread, `a` in global memory: 32 sectors per request, where 4 would do." in first(
        "a[row"
    )
    assert "`b` in global memory: 1 sector per request." in first("b[k") and "`a` in" not in first("b[k")
    assert "`x` in global memory: its cost depends on the data." in first("x[place")
    assert "`tile` in shared memory: no bank conflict." in first("tile[threadIdx.y]")
    assert "bank conflict of 32 ways" in first("tile[threadIdx.x]")


def test_only_a_poor_access_has_a_hint(report):
    shown = [ShownKernel(None, each, Move(report.source, report.source), False, each) for each in report.subjects]
    found = hints(shown, {"instructions": False, "loops": False, "types": False})
    lines = [(report.source.lines.position(each.offset)[0] + 1, each.label) for each in found]
    assert lines == [(5, "32 sectors"), (6, "32 sectors"), (12, "32-way conflict")]


def test_the_page_draws_the_worst_accesses_and_a_roofline(report):
    def pictures(name):
        html = page(subject(report, name).kernel, subject=subject(report, name))
        return [each.get("aria-label") for each in ET.fromstring(html[html.index("<body") : -7]).iter("svg")]

    assert pictures("product")[1:3] == [
        "A warp's lanes against 32 sectors of 32 bytes, of which 12% is used",
        "Roofline: 0.25 FLOP per byte as asked for",
    ]
    assert pictures("flip")[0] == "A warp's lanes against banks 0 to 31: up to 32 different words in one"


SMALL = "__global__ void k(float* x) { x[threadIdx.x] = %d; }\nvoid run(float* x) { k<<<1, 32>>>(x); }\n"


def test_a_kernel_that_only_moves_is_not_run_again(checker, monkeypatch):
    runs, execute = [], Runner._execute

    async def counted(self, job, limits):
        runs.append(isinstance(job, DryRunJob))
        return await execute(self, job, limits)

    monkeypatch.setattr(Runner, "_execute", counted)
    before, after = (checker.report("k.cu", above + SMALL % 4711).kernels[0] for above in ("", "int unused;\n\n"))
    assert sum(runs) == 1
    assert [dry_run(each)["accesses"][0]["line"] for each in (before, after)] == [1, 3]


def test_counts_come_first_and_a_worker_that_fails_is_not_taken_for_clean(checker, monkeypatch):
    async def failing(*_):
        raise ToolError("the dry run ended without an answer")

    monkeypatch.setattr(dry_runs, "run", failing)
    assert checker.kernel("k.cu", SMALL % 4712).binary
    report = checker.report("k.cu")
    assert report.kernels[0].listing and report.result.failed
    assert [each.rule for each in report.findings] == ["tool-error"]
