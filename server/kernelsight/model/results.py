"""The finished result for one file: plain data, which can be stored, compared and sent to another process."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from kernelsight.model.findings import TOOL_ERROR, Finding, Fix
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source


@dataclass(frozen=True)
class FileResult:
    source: Source
    kernels: tuple[Kernel, ...]
    findings: tuple[Finding, ...]

    @property
    def failed(self) -> bool:
        """Whether a tool, or Kernelsight itself, left a part of the file unchecked."""
        return any(each.tool_failed for each in self.kernels) or any(each.rule == TOOL_ERROR for each in self.findings)

    @property
    def new_findings(self) -> list[Finding]:
        """Without those that a baseline has too."""
        return [each for each in self.findings if not each.known]

    def without_code(self) -> FileResult:
        def lightened(fixes: tuple[Fix, ...]) -> tuple[Fix, ...]:
            return tuple(
                replace(fix, before=fix.before.without_code(), after=fix.after.without_code()) for fix in fixes
            )

        findings = (replace(each, fixes=lightened(each.fixes), slower=lightened(each.slower)) for each in self.findings)
        return FileResult(self.source, tuple(each.without_code() for each in self.kernels), tuple(findings))


def without_repeats(result: FileResult, seen: set[object]) -> FileResult:
    """Kernels of several files may find one fault in a function that they share. It adds to `seen`."""

    def identity(finding: Finding) -> object:
        words = finding.message if not finding.kernel or finding.rule == TOOL_ERROR else ""
        return finding.rule, finding.span, finding.aspect, finding.severity, finding.known, words

    fresh = tuple(each for each in result.findings if identity(each) not in seen)
    seen.update(map(identity, fresh))
    return replace(result, findings=fresh)


def by_file(results: Iterable[FileResult]) -> list[FileResult]:
    """Each finding once, in the result of the file that it stands in. A file that had no result gets one."""
    seen = set[object]()
    distinct = [without_repeats(each, seen) for each in results]
    files = {each.source.path: replace(each, findings=()) for each in distinct}
    for result in distinct:
        for finding in result.findings:
            home = files.get(finding.span.path) or FileResult(finding.span.source, (), ())
            files[finding.span.path] = replace(home, findings=(*home.findings, finding))
    return list(files.values())
