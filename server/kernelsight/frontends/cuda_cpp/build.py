"""Compiles one unit: whole with nvcc where that works, and otherwise its device code alone."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from kernelsight.frontends.api import Compiler, Outcome
from kernelsight.frontends.cuda_cpp import absent, flags, jobs, project, targets, torch_headers
from kernelsight.frontends.cuda_cpp.cuts import cut_job
from kernelsight.frontends.cuda_cpp.errors import MAX_ERRORS, Error, locate_error, parse_errors
from kernelsight.frontends.cuda_cpp.guard import TOO_LARGE_TO_WAIT, Guarded, compile_guarded
from kernelsight.frontends.cuda_cpp.host_code import HostCode
from kernelsight.frontends.cuda_cpp.kernels import Reader
from kernelsight.frontends.cuda_cpp.slice_notes import labelled
from kernelsight.frontends.cuda_cpp.slices import Slice
from kernelsight.frontends.cuda_cpp.unit import Unit
from kernelsight.frontends.outcomes import noted
from kernelsight.model.jobs import Job, NvccJob, Result, ToolError, ToolMissingError
from kernelsight.model.kernel import Kernel, Problem, Recipe
from kernelsight.syntax.cpp.text import includes

MAX_ROUNDS = 8
# Flags without which such code does not build at all, so that the user's own build must have them.
_NEEDED = {
    "-rdc=true": re.compile(
        r"Unresolved extern function '(?!__cuda_ptx_)|separate compilation mode|requires? .*relocatable device"
    ),
    "--extended-lambda": re.compile(r"error.*requires --(?:expt-)?extended-lambda"),
}
_HALF_CLASH = re.compile(
    r"error.*more than one .*(?:\n[ \t].*)*?\b(?:c10|at)::(?:Half|BFloat16)"
    r'|error.*function "operator.*__half.* has already been defined'
)


def _needed_flags(log: str, unit: Unit) -> list[str]:
    needed = [flag for flag, sign in _NEEDED.items() if sign.search(log)]
    if log and torch_headers.included(unit.texts.values()) and _HALF_CLASH.search(log):
        needed += (flag for flag in torch_headers.NO_HALF_OPERATORS if f"-U{flag[2:]}" not in unit.flags)
    return [flag for flag in needed if flag not in unit.flags]


def _names(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


@dataclass
class _Attempt:
    reader: Reader
    compiler: Compiler
    architectures: Sequence[str] = ()
    """Those of the build."""
    added: list[str] = field(default_factory=list)
    broken: set[str] = field(default_factory=set)
    """Installed headers that include a missing one."""
    compiled: Literal["whole", "slice", "slice by NVRTC"] = "whole"
    arch: str = ""
    """Where the unit's own lacks an instruction."""
    wants_torch: bool = False
    """A kernel needs more of PyTorch than its stand-in has."""

    def recipe(self, outcome: Outcome) -> Recipe | None:
        """A call through a pointer takes in every function whose address the file uses anywhere."""
        modules = {each.kernel.binary.ptx for each in outcome.subjects if each.kernel.binary}
        if self.compiled == "slice by NVRTC" or any(".callprototype" in ptx for ptx in modules):
            return None
        without = tuple(sorted(self.broken)) if self.compiled == "slice" else None
        return Recipe(self.reader.unit.main, tuple(self.added), without, self.arch)

    async def _compile_once(
        self, unit: Unit, job_of: Callable[[Unit], Job], for_nvcc: Callable[[Unit], NvccJob]
    ) -> Guarded:
        if not self.reader.kernels and not self.reader.unlisted:  # its loops are other files', and are reported there
            return Guarded(await self.compiler.run(await asyncio.to_thread(job_of, unit)), {})
        probe = replace(await asyncio.to_thread(for_nvcc, unit), stage="probe")
        return await compile_guarded(self.compiler, unit, self.reader.target, job_of, probe)

    async def _compile(self, unit: Unit, job_of: Callable[[Unit], Job], for_nvcc: Callable[[Unit], NvccJob]) -> Guarded:
        tried, first = [self.arch or unit.arch], None
        while True:
            flagged = replace(unit, flags=tuple(flags.settled([*unit.flags, *self.added])), arch=tried[-1])
            guarded = await self._compile_once(flagged, job_of, for_nvcc)
            log = "" if guarded.result.cubin else guarded.result.log
            if needed := _needed_flags(log, flagged):
                self.added += needed
            elif arch := targets.by_need(log, self.reader.target, self.architectures, tried):
                tried, first = [*tried, arch], first or guarded
            elif first and log and targets.lacks_an_instruction(log):
                return first
            else:
                self.arch = tried[-1] if first else self.arch
                return guarded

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
        first = (each for each in errors if each.places[0] == errors[0].places[0])
        if cut.unit.main.suffix in project.HEADER_SUFFIXES and any(map(cut.is_left_to_includer, first)):
            cut.missing[absent.INCLUDER] = None
            return await self._sliced(cut, False, "nothing includes this header, and it does not compile alone", [])
        if not errors or len(hosts) < len(errors):
            return await self._outcome(guarded, faults if errors else None)
        why = (
            "host code has errors"
            if faults
            else f"this toolkit lacks or has changed {_names(sorted({*removed.values()}))}"
        )
        return await self._sliced(cut, False, why, self._problems(faults), errors)

    async def _outcome(self, guarded: Guarded, errors: Sequence[Error] | None) -> Outcome:
        """The small instantiations of a template that explodes are compiled again without it."""
        outcome = await asyncio.to_thread(self.reader.outcome, guarded, errors)
        recipe = self.recipe(outcome) if guarded.tamed and guarded.result.cubin else None
        if not recipe or not (symbols := await asyncio.to_thread(self.reader.spared, guarded)):
            return outcome
        try:
            result = await self.compiler.run(cut_job(self.reader.unit, recipe, symbols))
        except ToolError:
            return outcome
        if not result.cubin:
            return outcome
        alone = await asyncio.to_thread(self.reader.outcome, Guarded(result, guarded.estimates))
        counted = {(each.kernel.span, each.kernel.signature): each for each in alone.subjects if each.kernel.binary}
        note = "It was compiled apart from the other instantiations, one of which would take minutes."
        subjects = []
        for each in outcome.subjects:
            better = None if each.kernel.binary else counted.get((each.kernel.span, each.kernel.signature))
            subjects.append(noted(better, [note]) if better else each)
        return replace(outcome, subjects=subjects)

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
        cut.stands_in |= torch_headers.IN_USE in result.log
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

    async def _narrowed(self, cut: Slice, nvrtc: bool) -> tuple[Guarded, list[Error], list[Error]]:
        """The last compile of a slice, with its errors and those of them that are faults of device code."""
        for_nvcc = partial(jobs.slice_for_nvcc, self.broken)
        job_of = partial(jobs.slice_for_nvrtc, self.broken) if nvrtc else for_nvcc
        for _ in range(MAX_ROUNDS):
            before = len(self.broken), cut.progress
            guarded = await self._compile(await asyncio.to_thread(cut.cut), job_of, for_nvcc)
            errors = [] if guarded.result.cubin else parse_errors(guarded.result)
            self._learn(cut, guarded.result, errors)
            faults = await asyncio.to_thread(cut.narrow, [each for each in errors if not absent.missing_header(each)])
            if before == (len(self.broken), cut.progress):
                return guarded, errors, faults
        return guarded, errors, []

    async def _sliced(
        self, bare: Slice, nvrtc: bool, why: str, problems: Sequence[Problem], known: Sequence[Error] = ()
    ) -> Outcome:
        """With the host code that instantiates templates if that can be made to compile, and else without.

        `known` are errors of host code.
        """
        self.compiled, cut = "slice by NVRTC" if nvrtc else "slice", bare
        if not nvrtc and any(each.template for each in bare.unit.declarations.kernels):
            cut = Slice(bare.unit, HostCode(bare.unit))
            cut.missing = bare.missing
            await asyncio.to_thread(cut.narrow, known)
        guarded, errors, faults = await self._narrowed(cut, nvrtc)
        if cut is not bare and errors and not (faults and all(map(cut.is_in_device_code, faults))):
            cut = bare
            guarded, errors, faults = await self._narrowed(cut, nvrtc)
        self.wants_torch = cut.stands_in and cut.lost_device_code
        why = why or f"{_names(list(cut.missing))} could not be found"
        if errors and not faults:
            raise ToolError(f"{why}, and the device code could not be parted from the rest: {errors[0].message}")
        outcome = await self._outcome(guarded, faults or None)
        subjects = await asyncio.to_thread(labelled, outcome.subjects, cut, nvrtc, why)
        return Outcome(subjects, [*problems, *outcome.problems])


def _listing(folder: os.PathLike[str]) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder)]
    except OSError:
        return []


def _can_go_alone(kernel: Kernel) -> bool:
    """Only the whole file's compile is guarded against a loop that explodes."""
    sizes = (each.amount for each in kernel.loops if each.kind == "too large")
    return kernel.binary is not None and all(size < TOO_LARGE_TO_WAIT // 2 for size in sizes)


def _counted(outcome: Outcome) -> int:
    return sum(each.kernel.binary is not None for each in outcome.subjects)


async def compile_unit(
    reader: Reader, compiler: Compiler, architectures: Sequence[str] = (), python: str | None = None
) -> Outcome:
    """`architectures` are those of the build, and `python` is the setting."""
    attempt = _Attempt(reader, compiler, architectures)
    outcome, notes, torch_flags = await attempt.run(), list[str](), list[str]()
    # PyTorch's own headers take many times as long to compile, so they are the second choice.
    if attempt.wants_torch and (folder := torch_headers.installed(python)):
        torch_flags = torch_headers.flags_for(folder)
        second = _Attempt(reader, compiler, architectures, [*torch_flags])
        with contextlib.suppress(ToolError):
            if _counted(better := await second.run()) > _counted(outcome):
                attempt, outcome = second, better
                notes.append(f"PyTorch's headers are those in {folder}.")
    if added := [flag for flag in attempt.added if flag not in torch_flags]:
        notes.append(f"`{' '.join(added)}` was added, as the file does not compile without it.")
    notes += [targets.note(attempt.arch, reader.target)] if attempt.arch else []
    recipe, target = attempt.recipe(outcome), replace(reader.target, arch=attempt.arch or reader.target.arch)
    subjects = [
        each.updated(
            notes=(*each.kernel.notes, *notes), target=target, recipe=recipe if _can_go_alone(each.kernel) else None
        )
        for each in outcome.subjects
    ]
    return replace(outcome, subjects=subjects)
