"""What the front ends share for a notebook: a file that is damaged, and kernels that are defined again."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kernelsight.frontends.api import Build, Compiler, Context, Frontend, NoCompile, Outcome
from kernelsight.model.findings import TOOL_ERROR, Finding
from kernelsight.model.kernel import Kernel
from kernelsight.model.notebook_file import DamagedNotebookError, NotebookFile
from kernelsight.model.text import Source, Span


@dataclass(frozen=True)
class _Numbered:
    """A build whose kernels know how many of their name are defined above them."""

    build: Build
    starts: Mapping[str, Sequence[int]]
    """Of each name's definitions, in order."""

    def _count(self, kernel: Kernel) -> int:
        return bisect_left(self.starts.get(kernel.name, ()), kernel.span.start) if kernel.span.cell else 0

    @cached_property
    def kernels(self) -> Sequence[Kernel]:
        return [replace(each, earlier_namesakes=self._count(each)) for each in self.build.kernels]

    async def run(self, compiler: Compiler) -> Outcome:
        outcome = await self.build.run(compiler)
        subjects = [each.updated(earlier_namesakes=self._count(each.kernel)) for each in outcome.subjects]
        return replace(outcome, subjects=subjects)


def _damage(source: Source) -> list[Build]:
    try:
        NotebookFile(source.text)
    except DamagedNotebookError as error:
        place = Span(source, error.offset, min(error.offset + 1, len(source.text)))
        message = f"This notebook is damaged, and was not checked: {error}. Restore it, or mend its JSON."
        return [NoCompile(crashes=[Finding(TOOL_ERROR, "error", place, message)])]
    return []


def with_notebooks(frontend: Frontend) -> Frontend:
    def plan(source: Source, context: Context) -> Sequence[Build]:
        if not source.is_notebook:
            return frontend(source, context)
        if not source.cells:
            return _damage(source)
        builds, starts = frontend(source, context), defaultdict[str, set[int]](set)
        for kernel in (kernel for build in builds for kernel in build.kernels if kernel.span.cell):
            starts[kernel.name].add(kernel.span.start)
        ordered = {name: sorted(own) for name, own in starts.items()}
        return [_Numbered(build, ordered) for build in builds]

    return plan
