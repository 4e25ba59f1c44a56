"""Compiles one kernel for one signature, and reads the agent's answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import cast

from kernelsight.agent.messages.numba import NumbaDetails, NumbaError, NumbaRequest
from kernelsight.binary.cubin import read_kernels
from kernelsight.frontends.api import Compiler, Context, Outcome, Subject
from kernelsight.frontends.numba import changes, errors, linking
from kernelsight.frontends.numba.edits import NumbaDialect, always_inlined
from kernelsight.frontends.numba.signatures import Signature, as_tuple, pinning
from kernelsight.frontends.numba.slicer import Slice
from kernelsight.frontends.numba.wording import ALLOCATES
from kernelsight.frontends.python_host import run_agent
from kernelsight.frontends.reasons import PIN_SIGNATURE, pin_value, place_of, reason
from kernelsight.launches.python import arrays
from kernelsight.launches.python.values import MISSING, Instance
from kernelsight.model.findings import Proposal
from kernelsight.model.jobs import Result
from kernelsight.model.kernel import Kernel, Problem
from kernelsight.model.text import Place
from kernelsight.syntax import flow
from kernelsight.syntax.python.scopes import is_undefined

TUPLE_TOO_LARGE_TO_WAIT = 4000
"""Entries of a frozen tuple from which no compile is started. 999 take 4 s, and the time grows faster than the size."""
COPIES_TOO_MANY_TO_WAIT = 256
"""Copies of one function under `inline="always"` from which no compile is started."""


@dataclass(frozen=True)
class NumbaBuild:
    kernel: Kernel
    signature: Signature
    request: NumbaRequest
    guesses: Sequence[str]
    """For assumed types, the signatures to try in turn."""
    changes: Sequence[changes.Change]
    dialect: NumbaDialect
    context: Context
    value_pins: tuple[Proposal, ...] = ()

    @property
    def kernels(self) -> Sequence[Kernel]:
        return [self.kernel]

    @property
    def _slice(self) -> Slice:
        return self.dialect.globals.slice

    def calls_into(self, path: Path) -> bool:
        return any(each.scope.source.path == path for each in self._slice.functions)

    def _locate(self, file: str, line: int) -> Place | None:
        span = self._slice.units[file].locate_line(line - 1) if file in self._slice.units and line else None
        return span.place if span else None

    def _subject(self, kernel: Kernel, guess: str, problems: tuple[Problem, ...] = ()) -> Outcome:
        lower = partial(self.dialect.globals.lower, kernel.types)
        pins = (pinning(kernel.extent[0], kernel.name, guess),) if guess else ()
        return Outcome(
            [Subject(kernel, self.dialect, lower, self._locate, problems, (*pins, *self.value_pins))], problems
        )

    def _explosion(self) -> str | None:
        for (_, name), value in self._slice.references.items():
            table = arrays.of_nested(value) if isinstance(value, tuple) else None
            if table and table.shape and prod(filter(None, table.shape)) >= TUPLE_TOO_LARGE_TO_WAIT:
                return f"the tuple `{name}` is so large"
        if any("'inline'" in step.get("statement", "") for step in self._slice.steps):
            for function, copies in flow.inlined_copies(self.dialect.globals.lower({})).items():
                if copies >= COPIES_TOO_MANY_TO_WAIT and always_inlined(function):
                    return f"`{function.name}` is inlined so often"
        return None

    async def run(self, compiler: Compiler) -> Outcome:
        if cause := self._explosion():
            why = reason(f"{cause} that the compile would take minutes", self.kernel.span, "see `compile-explosion`")
            return self._subject(replace(self.kernel, reason=why), "")
        failures = []
        for guess in self.guesses or [""]:
            request = self.request | {"signature": repr(as_tuple(guess))} if guess else self.request
            result, notes = await run_agent(compiler, self.context, self.dialect.globals.kernel.library, request)
            details = cast(NumbaDetails, result.details)
            signature, notes = details.get("signature", self.kernel.signature), (*self.kernel.notes, *notes)
            kernel = replace(self.kernel, compiler=result.compiler, signature=signature, notes=notes)
            if "error" not in details:
                return self._subject(self._compiled(kernel, result, details), guess)
            if self._is_beyond_mending(details["error"]):
                return self._failed(kernel, guess, details["error"])
            failures.append((kernel, guess, details["error"]))
            if not errors.may_depend_on_types(details["error"]):
                break
        return self._failed(*failures[0])

    def _compiled(self, kernel: Kernel, result: Result, details: NumbaDetails) -> Kernel:
        major = kernel.target.capability[0]
        binary = linking.with_shared(
            read_kernels(result.cubin, result.log, major, result.ptx)[details["symbol"]], major
        )
        located = ((errors.locate(at, self._slice.units), kinds) for at, kinds in details["types"])
        return replace(kernel, binary=binary, types={span: tuple(kinds) for span, kinds in located if span})

    def _read(self, error: NumbaError) -> errors.Failure:
        written = self.signature.span if error["stage"] == "signature" else None
        fallback = written if written and written.path == self.kernel.span.path else self.kernel.span
        return errors.read_error(error, self._slice, fallback)

    def _is_beyond_mending(self, error: NumbaError) -> bool:
        """Whether an error stays, whatever the types and values that were assumed really are."""
        failure = self._read(error)
        if failure.undefined:
            return is_undefined(failure.undefined)
        return failure.for_any_types and self.kernel.value_source == "known"

    def _failed(self, kernel: Kernel, guess: str, error: NumbaError) -> Outcome:
        failure = self._read(error)
        problem = failure.problem
        where = f"{place_of(problem.span)}: {problem.message[:-1]}"
        unsure = min(
            self._slice.unsure, key=lambda name: (name.rpartition(".")[2] not in failure.names, name), default="NAME"
        )
        if error["stage"] == "slice" and not error["chain"]:
            why = f"it could not be set up ({where}); {pin_value(unsure)}"
            return Outcome([Subject(replace(kernel, reason=why), pins=self.value_pins)])
        if doubt := self._doubt(error, failure):
            return self._subject(replace(kernel, reason=doubt), guess)
        if self._is_beyond_mending(error):
            why = ""
        elif guess:
            why = f"with the argument types that were assumed ({where}); {PIN_SIGNATURE}"
        elif kernel.value_source != "known":
            why = f"with the values that were assumed ({where}); {pin_value(unsure)}"
        elif not self.signature.certain and errors.may_depend_on_types(error):
            why = f"with the argument types of a launch that may be guarded or differ ({where}); {PIN_SIGNATURE}"
        else:
            why = ""
        shown = replace(kernel, reason=f"it does not compile {why or f'({where})'}")
        return self._subject(shown, guess, () if why else (problem,))

    def _doubt(self, error: NumbaError, failure: errors.Failure) -> str | None:
        """Why the program itself may well compile what its slice does not."""
        place = failure.problem.span
        for change in self.changes:
            if change.value is None or change.value is MISSING or change.name.rpartition(".")[2] in failure.names:
                return f"it needs a global whose value is not known: {change.clause}; {pin_value(change.name)}"
        classes = [each.kind.node.name for each in self._slice.references.values() if isinstance(each, Instance)]
        project = self.dialect.run.project
        if name := changes.extended(project, (*failure.callees, *classes)):
            why = f"it needs the project's own implementation of `{name}` for numba, which would have to be run"
            return reason(why, place, "a `cuda.jit(device=True)` function in its place can be read")
        switches = (project.holding(name, "") for name in ("CUDA_ENABLE_NRT", "NUMBA_CUDA_ENABLE_NRT"))
        if ALLOCATES.search(error["message"]) and any(switches):
            why = "it may need numba's runtime for allocations, which the program switches on when it runs"
            return reason(why, place, "set `NUMBA_CUDA_ENABLE_NRT=1` for Kernelsight too")
        if "Enum<" in error["message"]:
            why = "it takes an enum's member from host code, which is read as a plain number"
            return reason(why, place, "name the member in the kernel, or compare its `value`")
        if "could not open source file" in error["message"]:
            why = f"its linked code needs a header that was not found: {failure.problem.message[:-1]}"
            return reason(why, place, "put the header beside the linked file")
        return None


@dataclass(frozen=True)
class Alternatives:
    """Builds of one kernel whose values are not known, so that some may pair values which no run has together."""

    builds: Sequence[NumbaBuild]

    @property
    def kernels(self) -> Sequence[Kernel]:
        return [each.kernel for each in self.builds]

    async def run(self, compiler: Compiler) -> Outcome:
        """Those that compile, or else the first."""
        outcomes = [await each.run(compiler) for each in self.builds]
        subjects = [subject for each in outcomes for subject in each.subjects if subject.kernel.binary]
        return Outcome(subjects) if subjects else outcomes[0]
