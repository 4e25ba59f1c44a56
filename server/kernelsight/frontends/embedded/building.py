"""The build of a source that a Python file holds, whichever compiler its library takes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernelsight.frontends.api import Compiler, Context, Outcome
from kernelsight.frontends.cuda_cpp import flags, targets
from kernelsight.frontends.cuda_cpp.build import compile_unit
from kernelsight.frontends.cuda_cpp.kernels import Reader
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.embedded import options
from kernelsight.frontends.embedded.definitions import Definition
from kernelsight.frontends.embedded.edits import StringDialect
from kernelsight.frontends.embedded.host import Host, launches_among
from kernelsight.frontends.embedded.placing import placed_kernel, placed_outcome
from kernelsight.frontends.embedded.text import FILE, unit_of
from kernelsight.model.kernel import Kernel, Passing
from kernelsight.model.mapped import MappedText


def reader_for(unit: Unit, definition: Definition, host: Host, context: Context) -> Reader:
    """For kernels that Python looks up by name and launches."""
    return Reader(
        unit,
        replace(context.target, arch=unit.arch or context.target.arch),
        definition.anchor,
        owns=lambda span: True,
        launches=partial(launches_among, host.named_launches()),
        dialect=lambda declared: StringDialect(unit, context.snapshot, declared, host=host),
        uninstantiated="nothing in its source instantiates this template",
    )


@dataclass(frozen=True)
class StringBuild:
    definition: Definition
    reader: Reader
    compile: Callable[[Reader, Compiler], Awaitable[Outcome]]
    passing: Passing
    notes: Sequence[str] = ()

    def _placed(self, kernel: Kernel) -> Kernel:
        """A string has no file that one kernel could be cut from, and so no recipe."""
        return replace(placed_kernel(kernel, self.definition.anchor), passing=self.passing, recipe=None)

    @property
    def kernels(self) -> Sequence[Kernel]:
        found = self.reader.kernels or [Kernel(self.definition.label, self.definition.anchor, self.reader.target)]
        return [replace(self._placed(each), signature_source=self.definition.signature_source) for each in found]

    async def run(self, compiler: Compiler) -> Outcome:
        definition, outcome = self.definition, await self.compile(self.reader, compiler)
        generated = {FILE.name: f"the code that `{definition.constructor}` adds", "__nv_name_map": "`name_expressions`"}
        outcome = placed_outcome(outcome, self.kernels, definition.anchor, generated, self._placed)
        return definition.judged(definition.described(outcome, self.notes))


@dataclass(frozen=True)
class ByNvcc:
    """A source with the flags that its library gives nvcc."""

    unit: Unit
    notes: tuple[str, ...]
    architectures: Sequence[str]
    python: str | None

    @classmethod
    def of(cls, text: MappedText, given: Sequence[str], definition: Definition, context: Context) -> ByNvcc:
        kept, notes = options.sift(list(flags.one_word_each(given)), "nvcc", definition.anchor.path)
        unit, named = unit_of(text, flags.settled(kept), context.snapshot), flags.architectures(given)
        unit = replace(unit, arch=targets.at_first(context.target, named, unit.texts.values()))
        return cls(unit, notes, named, context.settings.python)

    async def __call__(self, reader: Reader, compiler: Compiler) -> Outcome:
        return await compile_unit(reader, compiler, self.architectures, self.python)
