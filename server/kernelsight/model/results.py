"""The finished result for one file: plain data, which can be stored, compared and sent to another process."""

from __future__ import annotations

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
