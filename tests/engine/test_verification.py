"""Verifying takes few compiles, and still lets through no edit that breaks something."""

import pytest

from kernelsight.engine.editing.versions import Attention
from kernelsight.engine.jobs.compiler import JobCompiler
from kernelsight.engine.report import Stage
from kernelsight.engine.verification import Verifier
from kernelsight.frontends.api import Context
from kernelsight.model.findings import Finding, Proposal
from kernelsight.model.jobs import CutJob, DisassemblyJob, NvccJob
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Span, apply_edits
from support.programs import SHARES_A_FUNCTION

KERNEL = """template <int N> __global__ void k{0}(float* a) {{
    a[threadIdx.x + 256] = a[threadIdx.x + N] * 0.37 + {0}.1;
}}
void run{0}(float* a) {{ k{0}<1><<<1, 64>>>(a); k{0}<2><<<1, 64>>>(a); }}
"""
THREE = "".join(map(KERNEL.format, range(3)))


def ran(typist, kind):
    return [job for job in typist.ran if isinstance(job, kind)]


def titles(report):
    return {each.kernel: [fix.title for fix in each.fixes] for each in report.findings}


def edit(source, old, new):
    start = source.text.index(old)
    return Span(source, start, start + len(old)).replace(new)


def verifier(typist, report):
    context = Context(Snapshot({report.source.path: report.source}), Settings(), report.kernels[0].target)
    typist.ran.clear()
    return Verifier(report, context, JobCompiler(typist.engine.runner, Settings()))


async def test_the_fixes_of_several_kernels_share_one_disassembly_and_need_no_second_whole_compile(typist):
    report = await typist.type("k.cu", THREE)
    assert [len(each) for each in titles(report).values()] == [1, 1, 1]
    assert (len(ran(typist, NvccJob)), len(ran(typist, DisassemblyJob))) == (1, 2)


@pytest.mark.parametrize("text", [THREE, SHARES_A_FUNCTION])
async def test_a_title_has_the_counts_that_the_whole_file_has_after_the_fix(text, typist):
    fix = (await typist.type("k.cu", text)).findings[0].fixes[0]
    after = (await typist.type("fixed.cu", apply_edits(fix.edits).popitem()[1].text)).kernels[0].binary
    assert f"-> {after.instructions} instructions" in fix.title
    assert f"-> {after.resources.registers} registers" in fix.title


async def test_an_edit_to_one_kernel_verifies_no_other_kernels_fix_again(typist):
    before = titles(await typist.type("k.cu", THREE))
    report = await typist.type("k.cu", THREE.replace("0.1;", "0.1;\n    a[99] = 7;"))
    assert [titles(report)[name] for name in ("k1", "k2")] == [before["k1"], before["k2"]]
    assert not any("k1" in job.references or "k2" in job.references for job in ran(typist, CutJob))
    assert "0.37f + 2.1f" in apply_edits(report.findings[2].fixes[0].edits)[report.source.path].text


async def test_the_finding_at_the_cursor_gets_its_fix_first(typist):
    typist.attention = Attention(lambda: THREE.index("1.1"))
    await typist.type("k.cu", THREE)
    first = next(each for each in typist.reports if any(titles(each).values()))
    assert (first.stage, [name for name, fixes in titles(first).items() if fixes]) == (Stage.CHECKED, ["k1"])


async def test_spellings_are_counted_on_one_instantiation_and_only_the_best_is_proved_on_all(typist):
    report = await typist.type("k.cu", KERNEL.format(0))
    spellings = ["a[0] / a[1] / a[2]", "a[0]", "undefined", "a[0] / a[1]"]
    proposals = [
        Proposal(each, (edit(report.source, "0.37 + 0.1", each),), contest="one", changes_results=True)
        for each in spellings
    ]
    fixes, _ = await verifier(typist, report).best(proposals, "k0", report.findings[0])
    assert [fix.action for fix in fixes] == ["a[0]"]
    on_all = [dict(job.whole.files)[report.source.path] for job in ran(typist, CutJob) if "k0<2>" in job.references]
    assert ["* a[0];" in text for text in on_all if "0.37" not in text] == [True]
    assert len(ran(typist, DisassemblyJob)) == 1


async def test_a_bad_edit_costs_only_its_own_fix_where_several_share_a_compile(typist):
    report = await typist.type("k.cu", THREE)
    edits = {"k0": "0.1", "k1": "1.1", "k2": "2.1"}
    findings = [
        Finding("local-memory", "hint", kernel.span, "", kernel=kernel.name, proposals=(Proposal("Change", (change,)),))
        for kernel in report.kernels[::2]
        for change in [edit(report.source, edits[kernel.name], "oops" if kernel.name == "k1" else "5.5")]
    ]
    assert [len(each.fixes) for each in await verifier(typist, report).with_all_fixes(findings)] == [1, 0, 1]


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("other.cu", "__global__ void far(int* a) { a[0] = 1; }\n", "= 1", "= oops"),
        ("other.py", "count = 1\n", "= 1", "= ("),
    ],
)
async def test_an_edit_that_breaks_another_file_is_no_fix(name, text, old, new, typist):
    (typist.folder / name).write_text(text)
    report, other = await typist.type("k.cu", KERNEL.format(0)), Snapshot().read(typist.folder / name)
    own = report.findings[0].fixes[0].edits
    good, bad = (Proposal("Change", (*own, edit(other, old, each))) for each in ("= 2", new))
    assert (await verifier(typist, report).verify(good, "k0", report.findings[0])).edits == good.edits
    assert f"it would break {name}" in await verifier(typist, report).verify(bad, "k0", report.findings[0])
