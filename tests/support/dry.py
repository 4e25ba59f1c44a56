"""All of an analysis but the compile, which is answered with an error. Quick enough for thousands of texts."""

import json
import re

from kernelsight.engine import analysis, checking
from kernelsight.engine.editing.ignoring import ignore_here
from kernelsight.engine.engine import offers_at
from kernelsight.engine.report import Report, Stage
from kernelsight.frontends.api import Context
from kernelsight.model.jobs import AgentJob, Result, ToolError
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.views.hover import hover


class Rejecting:
    async def run(self, job, started=None):
        if isinstance(job, AgentJob) and json.loads(job.request).keys() == {"target"}:
            return Result(details={"known": True})
        if isinstance(job, AgentJob) and job.library in ("numba", "mlir"):
            return Result(details={"error": {"stage": "compile", "kind": "TypingError", "message": "no", "chain": []}})
        if isinstance(job, AgentJob) and json.loads(job.request).get("task", "compile") != "compile":
            raise ToolError("there is no CuPy to generate code")
        return Result(log="ptxas error   : no\n")


async def analyse(source, offset=0):
    """Plans, lowers and runs the rules, then asks for what an editor would at an offset."""
    context = Context(Snapshot({source.path: source}), Settings(), Target("sm_90", "setting"))
    subjects, findings = [], []
    for build in analysis.plan(source, context):
        outcome = await analysis.compile_build(build, Rejecting())
        subjects += outcome.subjects
        findings += checking.shown(checking.run_rules(outcome, context.settings)[0], outcome, context.settings)
    report = Report(source, Stage.CHECKED, tuple(subjects), checking.merged(findings))
    programs = [subject.program for subject in subjects]
    hover(report, offset)
    offers_at(report, offset)
    for finding in report.findings[:1]:
        ignore_here(finding)
    for span in (each.span for each in (*report.findings, *report.kernels)):
        assert span.source == source and 0 <= span.start <= span.end <= len(source.text)
    return report, programs


def typed(text, start, end, closing=False):
    """Each text on the way as `text[start:end]` is typed, with the cursor. An editor may close brackets for us."""
    pairs, pending = {"(": ")", "[": "]", "{": "}"}, ""
    for at in range(start, end):
        pending = pairs[text[at]] + pending if text[at] in pairs else pending.removeprefix(text[at])
        yield text[: at + 1] + pending * closing + text[end:], at + 1


def mutated(text, random):
    """The text after a slip or two of the hand, with the cursor."""
    scraps = [*"()[]{}<>,;:*&#\"'\\\n\t\f-.=0", "😀", "é", "/*", "//", '"""', "<<<", "1e999", "9" * 30, "None", "()"]
    for _ in range(random.randint(1, 2)):
        tokens = list(re.finditer(r"\w+|\S", text))
        at = random.randrange(len(tokens))
        start, end = tokens[at].start(), tokens[min(at + random.choice([0, 0, 0, 1, 2, 8]), len(tokens) - 1)].end()
        new = random.choice(["", random.choice(scraps), random.choice(tokens)[0], random.choice(tokens)[0]])
        text = text[:start] + new + text[random.choice([start, end, end]) :]
    return text, start
