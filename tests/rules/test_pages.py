"""Each rule's page is its docstring, and the page's examples are true."""

import re
import runpy
from pathlib import Path

import pytest

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits
from kernelsight.rules.registry import NAMES, page

ROOT = Path(__file__).parents[2]


def test_the_pages_in_docs_are_those_of_the_rules():
    written = {path.name: path.read_text() for path in (ROOT / "docs" / "rules").iterdir()}
    assert written == runpy.run_path(ROOT / "scripts" / "rule_pages.py")["pages"](), "run scripts/rule_pages.py"


@pytest.mark.parametrize("rule", NAMES)
def test_the_example_has_the_finding_and_its_remedy_has_none(checker, rule):
    checker.dry_runs = True
    blocks = re.findall(r"```(\w+)\n(.*?)```", page(rule), re.DOTALL)
    name = "example.py" if blocks[0][0] == "python" else "example.cu"
    report = checker.report(name, blocks[0][1], until=Stage.DONE)
    assert {finding.rule for finding in report.findings} == {rule}

    fixes = [fix for finding in report.findings for fix in finding.fixes]
    assert bool(fixes) != ("There is no automatic fix" in page(rule))
    for remedy in [text for _, text in blocks[1:]] + [apply_edits(fix.edits)[report.source.path].text for fix in fixes]:
        after = checker.report(name, remedy)
        assert after.findings == ()
        assert all(kernel.listing for kernel in after.kernels)
