"""Switching a rule off, changing its severity, ignoring it by comment, and the verdicts of timed runs."""

import re

import pytest

from kernelsight.engine import verdicts
from kernelsight.engine.report import Stage
from kernelsight.model.settings import SettingsError
from kernelsight.views.hover import hover

KERNEL = "{above}\n__global__ void k(float* x) {{\n{before}\n    x[0] = 0.1 * x[1] + 0.7; {beside}\n}}\n"
PLAIN = KERNEL.format(above="", before="", beside="")


@pytest.mark.parametrize("place", ["above", "before", "beside"])
def test_a_comment_ignores_the_rule_that_it_names_and_no_other(checker, place):
    def findings(rules):
        comments = {"above": "", "before": "", "beside": "", place: f"// kernelsight: ignore {rules}"}
        return len(checker.report("k.cu", KERNEL.format(**comments)).findings)

    assert (findings("wide-index, float64-promotion"), findings("wide-index")) == (0, 1)


def test_the_editor_s_settings_override_the_project_s(checker):
    checker.write("pyproject.toml", '[tool.kernelsight.rules]\nfloat64-promotion = "error"\n')
    assert [each.severity for each in checker.report("k.cu", PLAIN).findings] == ["error"]
    assert checker.report("k.cu", rules={"float64-promotion": "off"}).findings == ()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('rules = {wide-indx = "off"}', "no rule `wide-indx`"),
        ('arch = "hopper"', "such as sm_90"),
        ('python = "./run-me"', "names a program"),
        ("arch = ", "kernelsight.toml"),
    ],
)
def test_bad_settings_are_a_clear_error(checker, text, complaint):
    checker.write("kernelsight.toml", text)
    with pytest.raises(SettingsError, match=complaint):
        checker.report("k.cu", PLAIN)


def test_a_verdict_shows_in_the_title_and_a_slower_fix_is_no_longer_suggested(checker):
    checker.write("k.cu", PLAIN.replace("0.7", "0.71"))
    (fix,) = checker.report("k.cu", until=Stage.DONE).findings[0].fixes
    verdicts.remember(fix, "a GPU", verdicts.Verdict(False, "measured 2.00x faster on a GPU"))
    assert (
        checker.report("k.cu", until=Stage.DONE)
        .findings[0]
        .fixes[0]
        .title.endswith("; measured 2.00x faster on a GPU)")
    )

    verdicts.remember(fix, "a GPU", verdicts.Verdict(True, "measured 2.00x slower on a GPU"))
    report = checker.report("k.cu", until=Stage.DONE)
    assert (report.findings[0].fixes, len(report.findings[0].slower)) == ((), 1)
    assert re.search(r"No longer suggested: .* 2.00x slower", hover(report, report.findings[0].span.start).markdown)
