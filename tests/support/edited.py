"""Runs a program before and after each edit that is offered for it."""

import shutil

from kernelsight.engine.engine import offers_at
from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits
from support import on_cpu

NUMBA = "import math\nimport sys\nimport numpy as np\nfrom numba import cuda\n"
CPP = "#include <cstdio>\n#include <cstdlib>\n"


def text_after(edits):
    return "\n".join(source.text for source in apply_edits(edits).values())


def proposals(report, rule):
    """For each kernel, that of its first finding."""
    return {each.kernel: each.proposals[0] for each in reversed(report.findings) if each.rule == rule}


def offer(report, place, title):
    """At the first occurrence of some text."""
    return next(each for each in offers_at(report, report.source.text.index(place)) if each.title.startswith(title))


def fixes(checker, name, text):
    """The verified fixes of a file, which stands in a folder of its own."""
    report = checker.report(f"before/{name}", text, until=Stage.DONE)
    return report, [fix for finding in report.findings for fix in finding.fixes]


def printed(checker, main, edits, runs=((),), typed=False):
    """What the program in the folder `before` prints in each run: as it is, and with the edits."""
    before, after = checker.folder / "before", checker.folder / "after"
    shutil.copytree(before, after, dirs_exist_ok=True)
    for path, source in apply_edits(edits).items():
        (after / path.relative_to(before)).write_bytes(source.text.encode())
    old, new = on_cpu.outputs_of_each({before / main: runs, after / main: runs}, typed).values()
    assert all(each and not each.startswith((on_cpu.FAILED, on_cpu.ASSERTED)) for each in old), old
    return old, new


def outcomes(checker, main, edits, runs=((),), typed=False):
    """For each run, `same`, `stopped`, or else what it now prints."""
    pairs = zip(*printed(checker, main, edits, runs, typed), strict=True)
    return ["same" if new == old else "stopped" if new == on_cpu.ASSERTED else new for old, new in pairs]
