"""Plans one compile for each signature of each `@cuda.jit` kernel."""

from __future__ import annotations

import ast
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from kernelsight.agent.messages.numba import NumbaRequest
from kernelsight.frontends.api import Build, Context, NoCompile
from kernelsight.frontends.numba import changes, discovery
from kernelsight.frontends.numba.build import NumbaBuild
from kernelsight.frontends.numba.discovery import Dispatcher
from kernelsight.frontends.numba.edits import NumbaDialect
from kernelsight.frontends.numba.program import Globals
from kernelsight.frontends.numba.recorded import RecordedValues, paired
from kernelsight.frontends.numba.signatures import Signature, miscounted, signatures
from kernelsight.frontends.numba.slicer import Slice, Slicer, UnsliceableError
from kernelsight.frontends.python_host import PythonFrontend, plan_python
from kernelsight.frontends.signatures import guessing
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.values import SCALARS, Value
from kernelsight.launches.recording import Recorded, Recording, recorded
from kernelsight.model.kernel import Kernel
from kernelsight.model.text import Source
from kernelsight.syntax.python.module import definition_span, name_span

MAX_BUILDS = 16
"""Of one `def`, over all its signatures and closures."""


def _values(values: Iterable[tuple[str, Value]]) -> str:
    return ", ".join(f"`{name}` = {value!r}" if isinstance(value, SCALARS) else f"`{name}`" for name, value in values)


def _value_notes(found: Dispatcher, cut: Slice, filled: dict[str, Value]) -> Iterator[str]:
    """A factory's kernels differ in nothing else that is shown."""
    own = ((name, value) for (node, name), value in cut.references.items() if node is found.node and name not in filled)
    owners = ((name, value, found.function.scope.owner(name)) for name, value in own if isinstance(value, SCALARS))
    if closure := [(name, value) for name, value, owner in owners if owner and owner.function]:
        yield f"Compiled with {_values(closure)}."
    if filled:
        yield f"From the recording: {_values(filled.items())}."


class _Planner:
    def __init__(self, run: Interpreter, context: Context, recording: Recording) -> None:
        self._run, self._context, self._recording = run, context, recording

    def builds(self, made: Sequence[Dispatcher]) -> list[Build]:
        """For the kernels that were made from one `def`. One that has a reason is shown only if all have."""
        builds: dict[str, NumbaBuild] = {}
        refused: list[Build] = []
        for found, entry in paired(self._run, made, self._recording):
            for signature in signatures(self._run, found, entry) if len(builds) < MAX_BUILDS else ():
                kernel = self._kernel(found, signature)
                try:
                    build = self._build(found, entry, signature, kernel)
                except UnsliceableError as error:
                    refused.append(NoCompile([replace(kernel, reason=str(error))]))
                    continue
                same = builds.setdefault(key := json.dumps([build.request, build.guesses]), build)
                launches = tuple(dict.fromkeys((*same.kernel.launches, *kernel.launches)))
                builds[key] = replace(same, kernel=replace(same.kernel, launches=launches))
        told = [each.request["steps"] for each in builds.values() if not each.guesses]
        kept = [each for each in builds.values() if not each.guesses or each.request["steps"] not in told]
        problems = [problem for found in made for problem in miscounted(found)]
        return [*(kept or refused[:1]), *([NoCompile(problems=problems)] if problems else [])]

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

    def _build(
        self,
        found: Dispatcher,
        entry: Recorded | None,
        signature: Signature,
        kernel: Kernel,
        changing: Collection[str] = (),
    ) -> NumbaBuild:
        """Raises UnsliceableError."""
        if found.node.args.vararg and signature.source == "assumed":
            raise UnsliceableError("it takes any number of arguments, whose types cannot be assumed; pin them")
        compiled_at = found.made if found.signature is not None else next(iter(found.launches), None)
        values = RecordedValues(self._run, found.function, entry, changing)
        slicer = Slicer(self._run, compiled_at.time if compiled_at else None, values)
        decorator = slicer.decorated(found.made)
        types = "" if signature.source == "assumed" else slicer.signature(signature.value)
        cut = slicer.finish()
        # A declared signature is compiled where the kernel is defined, so later assignments change nothing.
        changed = changes.reassigned(self._run, cut, None if found.signature is not None else found.made.time)
        if entry and changed and not changing:
            return self._build(found, entry, signature, kernel, [each.name for each in changed])
        changed = [each for each in changed if each.name not in values.used]
        guesses = () if types else guessing.guesses(found.node, signature.value, cut.references)
        notes = (*kernel.notes, *_value_notes(found, cut, values.used), *(each.note for each in changed))
        kernel = replace(kernel, signature=guesses[0] if guesses else kernel.signature, notes=notes)
        request = NumbaRequest(
            arch=self._context.target.arch,
            steps=cut.steps,
            decorator=decorator,
            signature=types or "()",
            files=list(map(str, cut.files)),
        )
        dialect = NumbaDialect(self._run, Globals(found, cut))
        return NumbaBuild(kernel, signature, request, guesses, changed, dialect, self._context)


def _builds(source: Source, run: Interpreter, context: Context) -> Sequence[Build]:
    by_definition: dict[ast.AST, list[Dispatcher]] = {}
    for found in discovery.kernels(run, source):
        by_definition.setdefault(found.node, []).append(found)
    if not by_definition:
        return []
    planner = _Planner(run, context, recorded(context.snapshot, source.path))
    return [build for made in by_definition.values() for build in planner.builds(made)]


_NAMED = r"@[\w.]*cuda\.jit\b(?![^@]*?device\s*=\s*True)[^@]*?\bdef\s+(\w+)"
FRONTEND = PythonFrontend(("cuda", "jit"), discovery.JIT.__contains__, {"jit"}, _NAMED, _builds)


def plan(source: Source, context: Context) -> Sequence[Build]:
    return plan_python([FRONTEND], source, context)
