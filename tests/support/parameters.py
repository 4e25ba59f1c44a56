"""Asks for a constant to become a parameter, and runs the program before and after that edit."""

import re
import shutil

from kernelsight.engine.engine import offers_at
from kernelsight.engine.report import Stage
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import apply_edits
from support import on_cpu
from support.checking import clean

CURSOR = "‸"


def _offer(checker, files, marked=True):
    if marked:
        checker.write("before/kernelsight.toml", "")
    for name, text in files.items():
        checker.write(f"before/{name}", clean(text).replace(CURSOR, "").encode())
    ((name, offset),) = ((name, clean(text).index(CURSOR)) for name, text in files.items() if CURSOR in text)
    report = checker.report(f"before/{name}", until=Stage.COMPILED)
    offers = [each for each in offers_at(report, offset) if "runtime parameter" in each.title]
    assert offers, [kernel.reason for kernel in report.kernels]
    return report, offers[0]


def refusal(checker, files):
    """`files` maps names to texts, of which one holds the cursor."""
    _, offer = _offer(checker, files)
    assert offer.refusal, apply_edits(offer.proposals[0].edits)
    return offer.refusal


def passed(checker, files, runs=((),), verify=False, marked=True):
    """The proposal, and the text of all files after it. The first file is the program.

    It prints the same in each run. Under a condition, a run after the first may stop at an assertion instead.
    """
    report, offer = _offer(checker, files, marked)
    assert not offer.refusal, offer.refusal
    (proposal,) = offer.proposals
    if verify:
        fix = checker.loop.run_until_complete(checker.engine.verify_offer(report.source, Snapshot(), offer))
        assert not isinstance(fix, str), fix
    before, after = checker.folder / "before", checker.folder / "after"
    shutil.copytree(before, after)
    for path, source in apply_edits(proposal.edits).items():
        (after / path.relative_to(before)).write_bytes(source.text.encode())
    text = "\n".join((after / name).read_bytes().decode() for name in files)
    main = next(iter(files))
    old, new = on_cpu.outputs_of_each({before / main: runs, after / main: runs}).values()
    assert not any(re.match(f"$|{on_cpu.FAILED}|{on_cpu.ASSERTED}", each) for each in old), old
    excused = [at and not proposal.safe and each == on_cpu.ASSERTED for at, each in enumerate(new)]
    assert [was if stopped else now for was, now, stopped in zip(old, new, excused, strict=True)] == old, text
    return proposal, text
