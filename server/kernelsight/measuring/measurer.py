"""Takes a file's kernels and fixes to the GPU, one child process for each."""

from __future__ import annotations

import copy
import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from kernelsight.agent.messages.measure import MeasureReply, MeasureRequest
from kernelsight.engine import verdicts
from kernelsight.engine.editing.versions import Attention
from kernelsight.engine.engine import Engine
from kernelsight.engine.report import Report, Stage
from kernelsight.frontends.api import Subject
from kernelsight.measuring.adapting import adapted
from kernelsight.measuring.inputs import Inputs, UnmeasurableError
from kernelsight.measuring.origins import find_inputs
from kernelsight.measuring.parameters import parameters_of
from kernelsight.measuring.passing import Arena, lay_out
from kernelsight.measuring.results import Measurement
from kernelsight.model.findings import Fix
from kernelsight.model.jobs import ToolError
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import family
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from kernelsight.toolchain import scratch
from kernelsight.toolchain.gpu import detect_target
from kernelsight.toolchain.process import Limits, run

PATIENCE = 10.0
"""Seconds that one launch may take, unless the user says otherwise."""
_LAUNCHES, _SETUP_SECONDS = 20, 120
"""With these, the whole child's deadline leaves room for the fewest launches that it makes."""
NO_GPU = "measuring needs an NVIDIA GPU, and none was found (`kernelsight doctor` says more)"
_UNSET = re.compile(r"^\s*(?:\.visible\s+)?\.(?:const|global)\s[^=;]*?(\w+)(?:\[\d+\])?;", re.MULTILINE)


def _subject_of(kernel: Kernel, report: Report) -> Subject:
    """A factory's kernels share a name and a signature, and differ in their code.

    A fixed kernel may have been compiled alone, and from a text in which it stood elsewhere.
    """
    alike = [
        each for each in report.subjects if (each.kernel.name, each.kernel.signature) == (kernel.name, kernel.signature)
    ]
    if not alike:
        raise UnmeasurableError("a file changed while it was being compiled")
    return max(alike, key=lambda each: (each.kernel.span == kernel.span, _code(each.kernel) == _code(kernel)))


def _code(kernel: Kernel) -> str:
    return kernel.binary.digest if kernel.binary else ""


def _on_variables(subject: Subject) -> tuple[str, ...]:
    ptx = subject.kernel.binary.ptx if subject.kernel.binary else ""
    used = {node.variable.name for node in subject.program.nodes() if node.variable} if subject.program else set()
    return tuple(
        f"`{name}` starts as zeros: no host code sets it here." for name in _UNSET.findall(ptx) if name in used
    )


async def _run(request: MeasureRequest) -> MeasureReply:
    limits = Limits(_SETUP_SECONDS + _LAUNCHES * request["patience"])
    with scratch.folder() as folder:
        asked, answered = folder / "request", folder / "reply"
        asked.write_text(json.dumps(request))
        finished = await run([sys.executable, "-P", "-m", "kernelsight.agent.measure", asked, answered], limits)
        if not answered.exists():
            raise ToolError(f"the measuring process failed ({finished.output.strip().rpartition(chr(10))[2]})")
        reply: MeasureReply = json.loads(answered.read_bytes())
        return reply


@dataclass(frozen=True)
class Measurer:
    """For one version of one file."""

    engine: Engine
    snapshot: Snapshot
    report: Report
    patience: float = PATIENCE

    @staticmethod
    async def start(
        engine: Engine, source: Source, snapshot: Snapshot, patience: float = PATIENCE, picked: Iterable[str] = ()
    ) -> Measurer:
        """Compiles for the local GPU, whatever `arch` is set. Fixes are of the `picked` signatures.

        Raises UnmeasurableError and SettingsError.
        """
        target = await detect_target()
        if target.origin != "gpu":
            raise UnmeasurableError(NO_GPU)
        if family(engine.settings_for(source.path, snapshot).arch or target.arch) != target.arch:
            engine = copy.copy(engine)
            engine.overrides = engine.overrides | {"arch": target.arch}
        report = await engine.analyse(source, snapshot, attention=Attention(signatures=frozenset(picked)))
        return Measurer(engine, snapshot, report, patience)

    def fixes(self, kernel: Kernel) -> list[Fix]:
        """Its verified fixes, those that were measured slower too."""
        found = (fix for finding in self.report.findings for fix in (*finding.fixes, *finding.slower))
        return list({fix.edits: fix for fix in found if fix.before == kernel}.values())

    async def _fixed(self, fix: Fix) -> Subject:
        snapshot = self.snapshot.edited(fix.edits)
        source = snapshot.read(self.report.source.path) or self.report.source
        return _subject_of(fix.after, await self.engine.analyse(source, snapshot, until=Stage.COMPILED))

    async def prepare(self, kernel: Kernel, fix: Fix | None) -> tuple[MeasureRequest, Inputs]:
        """All but the run itself, so it needs no GPU. Raises UnmeasurableError."""
        if (binary := kernel.binary) is None:
            raise UnmeasurableError(f"the original has no machine code, as {kernel.reason}")
        subject, arena, label = _subject_of(kernel, self.report), Arena(), "the original" if fix else "the kernel"
        old = parameters_of(subject)
        inputs = find_inputs(
            kernel, old, self.snapshot, self.report.source.path, lambda each: lay_out(label, binary, old, each, Arena())
        )
        variants = [lay_out(label, binary, old, inputs, arena)]
        if fix:
            assert fix.after.binary
            new = parameters_of(await self._fixed(fix))
            original, inputs = inputs, adapted(inputs, fix, subject.program, old, new)
            if inputs == original and verdicts.same_code(fix):
                raise UnmeasurableError(
                    "the fix changes neither the machine code nor the block, so there is nothing to time"
                )
            variants.append(lay_out("the fixed kernel", fix.after.binary, new, inputs, arena, old))
        request = MeasureRequest(buffers=arena.buffers, variants=variants, patience=self.patience)
        return request, replace(inputs, notes=inputs.notes + _on_variables(subject))

    async def measure(self, kernel: Kernel, fix: Fix | None) -> Measurement:
        """Keeps the verdict. What goes wrong is the measurement's `error`."""
        try:
            request, inputs = await self.prepare(kernel, fix)
            reply = await _run(request)
        except (UnmeasurableError, ToolError, OSError) as error:
            return Measurement(kernel, fix, MeasureReply(error=str(error)))
        if "error" in reply:
            return Measurement(kernel, fix, MeasureReply(error=f"with the inputs of {inputs.origin}, {reply['error']}"))
        measurement = Measurement(kernel, fix, reply, inputs.origin, inputs.notes, inputs.comparable)
        if fix and (verdict := measurement.verdict):
            try:
                verdicts.remember(fix, reply["device"], verdict)
            except OSError as error:
                return replace(measurement, notes=(*measurement.notes, f"The verdict could not be kept: {error}."))
        return measurement

    async def all_of(
        self, kernels: Sequence[Kernel], begin: Callable[[str], None] = lambda _: None
    ) -> AsyncIterator[Measurement]:
        """Each fix of each kernel, and a kernel alone if it has none. `begin` is told what is next."""
        for kernel in kernels:
            fixes: Sequence[Fix | None] = self.fixes(kernel) or [None]
            for fix in fixes:
                begin(f"{kernel.name}: {fix.title}" if fix else kernel.name)
                yield await self.measure(kernel, fix)

    async def asked_at(self, offset: int, kernels: Sequence[Kernel]) -> AsyncIterator[Measurement]:
        """Each edit that can be asked for at an offset, though no finding calls for it. Raises UnmeasurableError."""
        source, named = self.report.source, {each.key: each for each in kernels}
        offers = [each for each in await self.engine.on_demand(source, self.snapshot, offset) if each.kernel in named]
        if not offers:
            raise UnmeasurableError("no edit can be asked for there: point at a 64-bit index or a constant in a kernel")
        for offer in offers:
            fix = await self.engine.verify_offer(source, self.snapshot, offer)
            if isinstance(fix, str):
                yield Measurement(
                    named[offer.kernel], None, MeasureReply(error=f'"{offer.title}" is not offered, as {fix}')
                )
            else:
                yield await self.measure(fix.before, fix)
