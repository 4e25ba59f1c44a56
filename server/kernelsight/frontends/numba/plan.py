"""Plans one compile for each signature of each `@cuda.jit` kernel."""

from __future__ import annotations

import ast
import contextlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelsight.agent.messages.numba import NumbaRequest
from kernelsight.frontends.api import Build, Context, NoCompile
from kernelsight.frontends.numba import branches, changes, discovery
from kernelsight.frontends.numba.build import Alternatives, NumbaBuild
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.frontends.numba.edits import NumbaDialect
from kernelsight.frontends.numba.launch_types import LaunchTypes
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.recorded import RecordedValues, paired
from kernelsight.frontends.numba.signatures import Signature, miscounted, signatures
from kernelsight.frontends.numba.slicer import Slice, Slicer, UnsliceableError
from kernelsight.frontends.numba.stand_ins import StandIns
from kernelsight.frontends.python_host import PythonFrontend, plan_python
from kernelsight.frontends.reasons import PIN_SIGNATURE, reason
from kernelsight.frontends.signatures import guessing
from kernelsight.frontends.signatures.value_pins import assuming
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import MISSING, SCALARS, Class, Value
from kernelsight.launches.recording import Recorded, Recording, recorded
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import definition_span, name_span

MAX_BUILDS = 16
"""Of one `def`, over all its signatures and closures."""
MAX_UNSURE = 3
"""The same where its values are not all known."""


def _values(values: Iterable[tuple[str, Value]]) -> str:
    return ", ".join(f"`{name}` = {value!r}" if isinstance(value, SCALARS) else f"`{name}`" for name, value in values)


def _value_notes(found: Dispatcher, cut: Slice, filled: dict[str, Value]) -> Iterator[str]:
    """A factory's kernels differ in nothing else that is shown."""
    for launcher in (each for each in found.made.sources if isinstance(each, Class)):
        yield f"Compiled as the `cuda.jit` inside `{launcher.node.name}` would compile it."
    noted = {*filled, *cut.unsure}
    own = ((name, value) for (node, name), value in cut.references.items() if node is found.node and name not in noted)
    owners = ((name, value, found.function.scope.owner(name)) for name, value in own if isinstance(value, SCALARS))
    if closure := [(name, value) for name, value, owner in owners if owner and owner.function]:
        yield f"Compiled with {_values(closure)}."
    if filled:
        yield f"From the recording: {_values(filled.items())}."


class Planned(NamedTuple):
    build: NumbaBuild
    made_up: int
    """How many of its values are."""
    others: Sequence[NumbaBuild] = ()
    """The same with each other function that a run-time condition may give the kernel."""

    @property
    def doubt(self) -> tuple[bool, int, int, bool]:
        build = self.build
        return bool(build.guesses), -build.signature.told, self.made_up, build.kernel.value_source != "known"


def _most_telling(planned: Collection[Planned]) -> Sequence[Build]:
    """Guesses give way to what is known. Where values are not all known, one kernel for each signature is enough."""
    known = [each.build for each in planned if each.build.kernel.value_source == "known"]
    told = [each.request["steps"] for each in known if not each.guesses]
    best = min(each.doubt for each in planned)
    if told or not best[-1]:
        return [each for each in known if not each.guesses or each.request["steps"] not in told][:MAX_BUILDS]
    ranked = sorted((each for each in planned if each.doubt[0] == best[0]), key=lambda each: each.doubt)
    first = {each.build.request["signature"]: each for each in reversed(ranked)}
    chosen = [each for each in ranked if first[each.build.request["signature"]] is each]
    return [Alternatives([*(each.build for each in chosen), *chosen[0].others][:MAX_UNSURE])]


class Planner:
    def __init__(self, run: Interpreter, context: Context, recording: Recording) -> None:
        self._run, self._context, self._recording = run, context, recording
        self._types = LaunchTypes(run)

    def builds(self, made: Sequence[Dispatcher]) -> list[Build]:
        """For the kernels that were made from one `def`. One that has a reason is shown only if all have."""
        planned: dict[str, Planned] = {}
        refused: list[Build] = []
        for found, entry in paired(self._run, made, self._recording):
            for signature in self._signatures(found, entry) if len(planned) < 2 * MAX_BUILDS else ():
                kernel = self._kernel(found, signature)
                try:
                    new = self._plan(found, entry, signature, kernel)
                except UnsliceableError as error:
                    refused.append(NoCompile([replace(kernel, reason=str(error))]))
                    continue
                same = planned.setdefault(key := json.dumps([new.build.request, new.build.guesses]), new)
                launches = tuple(dict.fromkeys((*same.build.kernel.launches, *kernel.launches)))
                merged = replace(same.build, kernel=replace(same.build.kernel, launches=launches))
                planned[key] = same._replace(build=merged)
        kept = _most_telling(planned.values()) if planned else refused[:1]
        if (wanted := self._context.calling_into) and planned:
            kept = kept if any(each.build.calls_into(wanted) for each in planned.values()) else []
        problems = [problem for found in made for problem in miscounted(found)]
        return [*kept, *([NoCompile(problems=problems)] if problems else [])]

    def _signatures(self, found: Dispatcher, entry: Recorded | None) -> list[Signature]:
        declared = StandIns(self._run, found, None).option("signature", found.signature) is not MISSING
        return signatures(self._run, found, entry, self._types, declared)

    def _kernel(self, found: Dispatcher, signature: Signature) -> Kernel:
        source = found.function.scope.source
        return Kernel(
            found.node.name,
            name_span(source, found.node),
            self._context.target,
            (definition_span(source, found.node),),
            signature=str(signature.value) if isinstance(signature.value, str) else "",
            signature_source=signature.source,
            launches=signature.launches,
            passing="numba" if found.library == "numba" else "unknown",
            notes=(self._recording.note,) if self._recording.note else (),
        )

    def _plan(
        self,
        found: Dispatcher,
        entry: Recorded | None,
        signature: Signature,
        kernel: Kernel,
        changing: Collection[str] = (),
        branch: int = 0,
    ) -> Planned:
        """Raises UnsliceableError."""
        if found.node.args.vararg and signature.source == "assumed":
            why = "it takes any number of arguments, whose types cannot be assumed"
            raise UnsliceableError(reason(why, kernel.span, PIN_SIGNATURE))
        compiled_at = found.made if found.signature is not None else next(iter(found.launches), None)
        time = compiled_at.time if compiled_at else None
        values = RecordedValues(self._run, found.function, entry, changing)
        stand_ins = StandIns(self._run, found, time, values, () if entry else changing, branch)
        slicer = Slicer(self._run, time, stand_ins, stand_ins.option)
        decorator = slicer.decorated(found.made)
        given = stand_ins.option("signature", signature.value) if signature.source == "declared" else signature.value
        types = "" if signature.source == "assumed" else slicer.signature(given)
        cut = slicer.finish()
        cut.unsure = stand_ins.names
        # A declared signature is compiled where the kernel is defined, so later assignments change nothing.
        changed = changes.reassigned(self._run, cut, None if found.signature is not None else found.made.time)
        if changed and not changing:
            return self._plan(found, entry, signature, kernel, [each.name for each in changed], branch)
        others = []
        for other in range(1, min(stand_ins.branches, MAX_UNSURE)) if not branch else ():
            with contextlib.suppress(UnsliceableError):
                others.append(self._plan(found, entry, signature, kernel, changing, other).build)
        others = [each for each in others if each.request["steps"] != cut.steps]
        changed = [each for each in changed if each.name not in {*values.used, *cut.unsure}]
        guesses = () if types else guessing.guesses(found.node, signature.value, cut.references, signature.elsewhere)
        notes = (*_value_notes(found, cut, values.used), *stand_ins.notes(), *(each.note for each in changed))
        shown = guesses[0] if guesses else kernel.signature
        kernel = replace(kernel, signature=shown, notes=(*kernel.notes, *notes), value_source=stand_ins.source)
        request = NumbaRequest(
            arch=self._context.target.arch,
            steps=cut.steps,
            decorator=decorator,
            signature=types or "()",
            files=list(map(str, cut.files)),
        )
        dialect = NumbaDialect(self._run, Globals(found, cut))
        pins = assuming(kernel.extent[0], kernel.name, stand_ins.pinnable)
        build = NumbaBuild(kernel, signature, request, guesses, changed, dialect, self._context, pins)
        return Planned(build, len(stand_ins.made_up) + len(stand_ins.dropped), others)


def _builds(source: Source, run: Interpreter, context: Context) -> Sequence[Build]:
    branches.reach(run, source)
    by_definition: dict[ast.AST, list[Dispatcher]] = {}
    for found in discovery.kernels(run, source):
        by_definition.setdefault(found.node, []).append(found)
    if not by_definition:
        return []
    planner = Planner(run, context, recorded(context.snapshot, source.path))
    return [build for made in by_definition.values() for build in planner.builds(made)]


_NAMED = r"@[\w.]*cuda\.jit\b(?![^@]*?device\s*=\s*True)[^@]*?\bdef\s+(\w+)"
FRONTEND = PythonFrontend(("cuda", "jit"), discovery.JIT.__contains__, {"jit"}, _NAMED, _builds)


def plan(source: Source, context: Context) -> Sequence[Build]:
    return plan_python([FRONTEND], source, context)
