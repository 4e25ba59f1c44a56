"""Runs the engine, with the real compilers, on source strings."""

import re
import subprocess
import sys
import textwrap

from kernelsight.engine.engine import Engine
from kernelsight.engine.report import Stage
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import apply_edits
from kernelsight.rules.registry import OF_DRY_RUNS

TRACEBACK = "Traceback (most recent call last)"
_MARK = re.compile(r"^\s*(?:#|//)\s*(\^+) ([\w-]+)$")


def clean(text):
    return textwrap.dedent(text).lstrip("\n")


def command_line(*arguments, cwd=None, env=None):
    command = [sys.executable, "-m", "kernelsight", *map(str, arguments)]
    run = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert TRACEBACK not in run.stderr or "record" in arguments, run.stderr  # a recorded program may print its own
    return run


class Checker:
    def __init__(self, loop, engine, folder, dry_runs=False):
        """Dry runs are for the tests that ask: most kernels here are toys, whose threads race."""
        self.loop, self.engine, self.folder, self.dry_runs = loop, engine, folder, dry_runs

    @staticmethod
    def new_engine():
        return Engine()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else clean(text).encode())
        return path

    def report(self, name, text=None, *, until=Stage.CHECKED, **settings):
        """The report on a file, which is written first if `text` is given."""
        path = self.folder / name if text is None else self.write(name, text)
        rules = dict.fromkeys(() if self.dry_runs else sorted(OF_DRY_RUNS), "off") | settings.pop("rules", {})
        self.engine.overrides = {"arch": "sm_90", "rules": rules, **settings}
        snapshot = Snapshot()
        return self.loop.run_until_complete(self.engine.analyse(snapshot.read(path), snapshot, until=until))

    def kernel(self, name, text=None, **settings):
        """The file's one kernel, as soon as it has its counts."""
        (kernel,) = self.report(name, text, until=Stage.COMPILED, **settings).kernels
        return kernel

    def marked(self, name, text, *, until=Stage.CHECKED, **settings):
        """Asserts that every kernel compiles or has an error, and that the findings are exactly those marked.

        A mark is a comment line under the code: `#   ^^^^^^ wide-index`. Mark lines are taken out first.
        """
        lines, expected = [], []
        for line in clean(text).split("\n"):
            if mark := _MARK.match(line):
                expected.append((len(lines), lines[-1][slice(*mark.span(1))], mark[2]))
            else:
                lines.append(line)
        report = self.report(name, "\n".join(lines), until=until, **settings)
        found = [(each.span.line + 1, each.span.text.splitlines()[0], each.rule) for each in report.findings]
        assert sorted(found) == sorted(expected), [each.message for each in report.findings]
        assert report.kernels
        assert expected or all(kernel.listing for kernel in report.kernels), [k.reason for k in report.kernels]
        return report

    def fixed(self, name, text, rule, **settings):
        """The preferred fix of a rule's first finding, and the file's text after it."""
        report = self.report(name, text, until=Stage.DONE, **settings)
        findings = sorted((each for each in report.findings if each.rule == rule), key=lambda each: not each.proposals)
        assert findings, [(each.rule, each.message) for each in report.findings] or report.kernels
        assert findings[0].fixes, [each.title for each in findings[0].proposals]
        fix = findings[0].fixes[0]
        return fix, apply_edits(fix.edits).get(report.source.path, report.source).text
