"""The twin of `test_fixes_run.py` that needs no GPU: generated kernels are run before and after their edits."""

import subprocess
import sys
from collections import Counter

import pytest

from kernelsight.engine.engine import offers_at
from kernelsight.model.text import apply_edits
from support import generated_kernels as generated
from support.on_cpu import FAILED, outputs


def quick_fixes(report):
    return {finding.kernel: each for finding in report.findings for each in finding.proposals if each.edits}


def narrowed_variables(report):
    """What is offered at each kernel's `i`, but for what says that it can change results."""
    places = (report.source.text.index(" i = ", kernel.span.start) + 1 for kernel in report.kernels)
    offers = (offer for place in places for offer in offers_at(report, place))
    return {
        offer.kernel: each for offer in offers for each in offer.proposals if each.edits and not each.changes_results
    }


def lines_of(checker, kernels, python, on_gpu):
    """What each run prints, by each way of running it."""
    if python:
        main = checker.write("main.py", generated.numba_main(kernels))
        compiled = (
            subprocess.check_output([sys.executable, "-B", main], text=True) if on_gpu else outputs(main, typed=True)[0]
        )
        printed = [compiled, *outputs(main)]
    else:
        printed = outputs(main := checker.write("main.cu", generated.cpp_main(kernels)))
    main.unlink()
    assert not any(each.startswith(FAILED) for each in printed), [each[:400] for each in printed]
    return list(zip(*(each.splitlines() for each in printed), strict=True))


def compare(checker, seeds, python, choices, on_gpu=False):
    """Counts the kinds of edits, and how the runs after them end."""
    kernels, name = [generated.generate(seed, python) for seed in seeds], "kernels.py" if python else "kernels.cu"
    report = checker.report(name, generated.module(kernels, python))
    assert all(kernel.listing for kernel in report.kernels), {kernel.reason for kernel in report.kernels}
    chosen, tally = [choose(report) for choose in choices], Counter()
    kernels = [each for each in kernels if any(each.name in proposals for proposals in chosen)]
    before = lines_of(checker, kernels, python, on_gpu)
    for proposals in chosen:
        edits = []
        for proposal in proposals.values():
            edits += [edit for edit in proposal.edits if edit not in edits]
            tally["safe" if proposal.safe else "conditional"] += 1
        text = apply_edits(edits)[report.source.path].text
        checker.write(name, text)
        runs = [(kernel, run) for kernel in kernels for run in kernel.runs]
        for (kernel, run), old, new in zip(runs, before, lines_of(checker, kernels, python, on_gpu), strict=True):
            if kernel.name not in proposals or "failed" in old:
                continue
            # The simulator's integers have no limit. It counts only where it agreed with the GPU, which comes first.
            kept = all(after == was for was, after in zip(old, new, strict=True) if was == old[0])
            stopped = set(new) == {"asserted"} and not proposals[kernel.name].safe and run is not kernel.runs[0]
            assert kept or stopped, (run, old, new, text[text.index(f"wrap_{kernel.name}(") :].partition("show_")[0])
            tally["kept" if kept else "stopped"] += 1
    return tally


@pytest.mark.parametrize(
    ("python", "seeds", "choices"),
    [(True, range(12), [quick_fixes]), (False, range(36), [quick_fixes, narrowed_variables])],
    ids=["numba", "cpp"],
)
def test_an_edit_keeps_the_results_or_stops_the_program(checker, python, seeds, choices):
    tally = compare(checker, seeds, python, choices)
    assert min(tally["safe"], tally["conditional"]) >= len(seeds) // 6, tally
    assert tally["kept"] > tally["stopped"] / 2 > 0, tally


@pytest.mark.gpu
def test_a_gpu_agrees_with_what_stands_in_for_it(checker):
    assert compare(checker, range(24), True, [quick_fixes], on_gpu=True)["kept"] > 100
