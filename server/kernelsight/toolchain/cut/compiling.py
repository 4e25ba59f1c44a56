"""Runs a cut job."""

from __future__ import annotations

from pathlib import Path

from kernelsight.model.jobs import CutJob, Result
from kernelsight.toolchain import nvcc, programs, scratch, tools
from kernelsight.toolchain.cut.declarations import CannotCutError
from kernelsight.toolchain.cut.preamble import BYTES_AS_TEXT, Preamble, in_order, preamble_of, write_own_texts
from kernelsight.toolchain.cut.reach import cut, with_users
from kernelsight.toolchain.identity import identity
from kernelsight.toolchain.process import Limits, run


def _write_cut(folder: Path, preamble: Preamble, job: CutJob) -> None:
    texts = in_order((folder / "own").read_text(encoding=BYTES_AS_TEXT), preamble)
    installed = {header.text for header in preamble.headers.values()}
    whole = with_users([each for each in texts if each not in installed], job.edited, job.redeclared)
    kept = cut(texts, job.references.encode().decode(BYTES_AS_TEXT), whole)
    (folder / preamble.steps.preprocessed).write_text(kept, encoding=BYTES_AS_TEXT)


async def _compile(job: CutJob, preamble: Preamble, limits: Limits) -> tuple[str, bytes, str]:
    """The log, the cubin and the PTX."""
    steps, log = preamble.steps, ""
    with scratch.folder() as folder:
        env = {**steps.env, "TMPDIR": str(folder), "LC_ALL": "C"}
        preprocess = write_own_texts(job.whole, preamble, folder)
        for command in (preprocess, steps.cicc, steps.ptxas):
            finished = await run(command, limits, cwd=folder, env=env)
            log += finished.output
            if finished.status:
                return log, b"", ""
            if command is preprocess:
                await scratch.in_thread(_write_cut, folder, preamble, job)
        return log, *nvcc.read_outputs(folder, "nvcc")


async def compile_cut(job: CutJob, limits: Limits) -> Result:
    """With no cubin, the code need not be at fault: only the whole file's compile can tell. Raises ToolError."""
    program = await programs.for_target("nvcc", job.whole.arch)
    compiler = f"nvcc {await tools.version(program)}"
    try:
        preamble = await preamble_of(job.whole, program, await identity(job), limits)
        log, cubin, ptx = await _compile(job, preamble, limits)
    except CannotCutError as error:
        return Result(log=str(error), compiler=compiler)
    return Result(log, cubin, ptx, compiler, {"folders": preamble.folders}, tuple(preamble.stamps))
