"""Compiles one unit: whole with nvcc where that works, and otherwise its device code alone."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from kernelsight.frontends.api import Compiler, Outcome, Subject
from kernelsight.frontends.cuda_cpp import absent, flags, jobs
from kernelsight.frontends.cuda_cpp.errors import MAX_ERRORS, Error, locate_error, parse_errors
from kernelsight.frontends.cuda_cpp.guard import TOO_LARGE_TO_WAIT, Guarded, compile_guarded
from kernelsight.frontends.cuda_cpp.kernels import Reader
from kernelsight.frontends.cuda_cpp.slices import Slice
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.model.jobs import Job, NvccJob, Result, ToolError, ToolMissingError
from kernelsight.model.kernel import Kernel, Problem, Recipe
from kernelsight.syntax.cpp.text import includes

MAX_ROUNDS = 8
# Flags without which such code does not build at all, so that the user's own build must have them.
_NEEDED = {
    "-rdc=true": re.compile(r"Unresolved extern function|separate compilation mode|requires? .*relocatable device"),
    "--extended-lambda": re.compile(r"error.*requires --(?:expt-)?extended-lambda"),
}


def _names(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


@dataclass
class _Attempt:
    reader: Reader
    compiler: Compiler
    added: list[str] = field(default_factory=list)
    broken: set[str] = field(default_factory=set)
    """Installed headers that include a missing one."""
    compiled: Literal["whole", "slice", "slice by NVRTC"] = "whole"

    def recipe(self, outcome: Outcome) -> Recipe | None:
        """A call through a pointer takes in every function whose address the file uses anywhere."""
        modules = {each.kernel.binary.ptx for each in outcome.subjects if each.kernel.binary}
        if self.compiled == "slice by NVRTC" or any(".callprototype" in ptx for ptx in modules):
            return None
        without = tuple(sorted(self.broken)) if self.compiled == "slice" else None
        return Recipe(self.reader.unit.main, tuple(self.added), without)

    async def _compile(self, unit: Unit, job_of: Callable[[Unit], Job], for_nvcc: Callable[[Unit], NvccJob]) -> Guarded:
        while True:
            flagged = replace(unit, flags=tuple(flags.settled([*unit.flags, *self.added])))
            if self.reader.kernels or self.reader.unlisted:
                probe = replace(await asyncio.to_thread(for_nvcc, flagged), stage="probe")
                guarded = await compile_guarded(self.compiler, flagged, self.reader.target, job_of, probe)
            else:  # its loops are other files', and are reported there
                guarded = Guarded(await self.compiler.run(await asyncio.to_thread(job_of, flagged)), {})
            log = "" if guarded.result.cubin else guarded.result.log
            needed = [flag for flag, sign in _NEEDED.items() if flag not in flagged.flags and sign.search(log)]
            if not needed:
                return guarded
            self.added += needed

    async def run(self) -> Outcome:
        cut = await asyncio.to_thread(Slice, self.reader.unit)
        try:
            guarded = await self._compile(self.reader.unit, jobs.whole, jobs.whole)
        except ToolMissingError as lacking:
            return await self._under_nvrtc(cut, str(lacking))
        errors = [] if guarded.result.cubin else parse_errors(guarded.result)
        if errors and not any(path in cut.unit.texts for path, _ in errors[0].places) and "#error" in errors[0].message:
            return await self._under_nvrtc(cut, f"nvcc cannot use the host compiler ({errors[0].message[:90]})")
        missing = [each for each in errors if absent.missing_header(each)]
        hosts = await asyncio.to_thread(lambda: list(filter(cut.is_in_host_code, errors)))
        removed = {each.places[0]: name for each in hosts if (name := absent.removed_api(each))}
        faults = [each for each in errors if each.places[0] not in removed]
        if missing:
            self._learn(cut, guarded.result, missing)
            return await self._sliced(cut, False, "", self._problems(self._typos(missing)))
        if not errors or len(hosts) < len(errors):
            return await asyncio.to_thread(self.reader.outcome, guarded, faults if errors else None)
        why = (
            "host code has errors"
            if faults
            else f"this toolkit lacks or has changed {_names(sorted({*removed.values()}))}"
        )
        return await self._sliced(cut, False, why, self._problems(faults))

    def _problems(self, errors: Sequence[Error]) -> list[Problem]:
        return [locate_error(error, self.reader.unit, self.reader.anchor) for error in errors[:MAX_ERRORS]]

    def _typos(self, missing: Sequence[Error]) -> list[Error]:
        """A header whose name is all but that of a file beside its includer is no missing library."""
        return [
            error
            for error in missing
            if error.places[0][0] in self.reader.unit.texts
            and absent.misspelt(absent.missing_header(error) or "", _listing(error.places[0][0].parent))
        ]

    def _learn(self, cut: Slice, result: Result, errors: Sequence[Error]) -> None:
        """Note the headers that a compile found missing."""
        cut.missing.update(dict.fromkeys(jobs.MISSING.findall(result.log)))
        for error in errors:
            if name := absent.missing_header(error):
                cut.missing[name] = None
                for path, line in [place for place in error.places if place[0] in cut.unit.texts][:1]:
                    text = cut.unit.texts[path]
                    self.broken.update(found[2] for found in includes(text[slice(*text.lines.bounds(line - 1))]))

    async def _under_nvrtc(self, cut: Slice, why: str) -> Outcome:
        cut.missing[absent.STANDARD] = None
        try:
            return await self._sliced(cut, True, why, [])
        except ToolMissingError:
            raise ToolMissingError(why) from None
        except ToolError as error:
            raise ToolMissingError(f"{why}; NVRTC was tried instead, but {error}") from None

    async def _sliced(self, cut: Slice, nvrtc: bool, why: str, problems: Sequence[Problem]) -> Outcome:
        self.compiled = "slice by NVRTC" if nvrtc else "slice"
        for_nvcc = partial(jobs.slice_for_nvcc, self.broken)
        job_of = partial(jobs.slice_for_nvrtc, self.broken) if nvrtc else for_nvcc
        for _ in range(MAX_ROUNDS):
            before = len(self.broken), len(cut.casualties), len(cut.refused)
            guarded = await self._compile(await asyncio.to_thread(cut.cut), job_of, for_nvcc)
            errors = [] if guarded.result.cubin else parse_errors(guarded.result)
            self._learn(cut, guarded.result, errors)
            faults = cut.narrow([each for each in errors if not absent.missing_header(each)])
            if before == (len(self.broken), len(cut.casualties), len(cut.refused)):
                break
        why = why or f"{_names(list(cut.missing))} could not be found"
        if errors and not faults:
            raise ToolError(f"{why}, and the device code could not be parted from the rest: {errors[0].message}")
        outcome = await asyncio.to_thread(self.reader.outcome, guarded, faults or None)
        return Outcome(self._labelled(outcome.subjects, cut, nvrtc, why), [*problems, *outcome.problems])

    def _labelled(self, subjects: Sequence[Subject], cut: Slice, nvrtc: bool, why: str) -> list[Subject]:
        by = "NVRTC, whose counts can differ from nvcc's" if nvrtc else "nvcc"
        end = "" if nvrtc else "."  # it would be copied with the command that installs nvcc
        label = f"Only a device-only slice was compiled, by {by}, and host code is not checked: {why}{end}"
        lost = [
            (cut.unit.texts[part.path].locate(part.item.start, part.item.end), need)
            for part, need in cut.casualties.items()
        ]
        found = []
        for subject in subjects:
            kernel, notes = subject.kernel, [label]
            own = [each for each in cut.wanted if each.kernel.span == kernel.span]
            notes += (
                f"The instantiation for the launch on line {each.launch.line + 1} of {each.launch.path.name} may be"
                " missing, as its template arguments are not evident; a `kernelsight: instantiate` comment can name it."
                for each in own
                if each.launch
            )
            subject = subject.updated(notes=(*kernel.notes, *notes))
            if need := next((need for span, need in lost if span and span.contains(kernel.span)), None):
                subject = replace(subject, pins=()).updated(reason=f"it needs {need}, which is not available")
            elif not kernel.binary and not subject.problems and any(each.launch for each in own):
                subject = subject.updated(reason="its template arguments are not evident without the host code")
            found.append(subject)
        for instance, reason in cut.refused.items():
            base = next(
                (each.kernel for each in found if each.kernel.span == instance.kernel.span and each.listed), None
            )
            if base and instance.kernel.template and instance.kernel.name not in cut.lacking:
                blank = Kernel(base.name, base.span, base.target, base.extent, instance.name or "", notes=base.notes)
                found.append(Subject(replace(blank, reason=f"this instantiation is not compiled: {reason}")))
        return found


def _listing(folder: os.PathLike[str]) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder)]
    except OSError:
        return []


def _can_go_alone(kernel: Kernel) -> bool:
    """Only the whole file's compile is guarded against a loop that explodes."""
    sizes = (each.amount for each in kernel.loops if each.kind == "too large")
    return kernel.binary is not None and all(size < TOO_LARGE_TO_WAIT // 2 for size in sizes)


async def compile_unit(reader: Reader, compiler: Compiler) -> Outcome:
    attempt = _Attempt(reader, compiler)
    outcome = await attempt.run()
    notes = tuple(f"`{flag}` was added, as the file does not compile without it." for flag in attempt.added)
    recipe = attempt.recipe(outcome)
    subjects = [
        each.updated(notes=each.kernel.notes + notes, recipe=recipe if _can_go_alone(each.kernel) else None)
        for each in outcome.subjects
    ]
    return replace(outcome, subjects=subjects)
