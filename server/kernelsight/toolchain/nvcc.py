"""Running nvcc on unsaved text, and nvdisasm on a cubin."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from functools import cache, lru_cache
from pathlib import Path

from kernelsight.model.jobs import DisassemblyJob, NvccJob, Result, ToolError
from kernelsight.toolchain import nvdisasm, programs, scratch, tools
from kernelsight.toolchain.backoff import Backoff
from kernelsight.toolchain.process import Limits, run
from kernelsight.toolchain.scratch import in_thread

PROBE_THRESHOLD = 1024
LINK = "kernelsight-include"
MAIN = "kernelsight-main"

# None of these changes the machine code. `--Xopt` is undocumented, so a cicc that refuses it is run without.
REMARKS = "-Xcicc=--Xopt,-pass-remarks=loop-unroll"
_OLD_TARGETS = "-Wno-deprecated-gpu-targets"
_STAGES = {
    "cubin": ("-cubin", "-Xptxas=-v", "-keep"),
    "probe": ("-ptx", f"-Xcicc=--Xopt,-pragma-unroll-threshold={PROBE_THRESHOLD}"),
}
_TOOL_FAULT = re.compile(
    r"^nvcc fatal\s*: (.*)|"
    r"^(?!.*(?:error: #error|static assertion))((?:\S.*?)?(?:[oO]ut of memory|memory exhausted|[mM]emory allocation"
    r"|died due to signal|Killed signal|terminate called|Segmentation fault|failed to map segment).*)",
    re.MULTILINE,
)
# A line table takes a name's last backslash for a slash, though it stands inside the octal escapes of a character.
_SPLIT_ESCAPE = re.compile(r"(\\3[0-7]{2}|\\3[4-6][0-7]\\2[0-7]{2}|\\36[0-7](?:\\2[0-7]{2}){2})/(?=2[0-7]{2}[^/]*$)")
_FOR_RESPONSE_FILE = ("-D", "-U", "-include=")
_ELF_HEADER = struct.Struct("<4s28xQQ6x4H")
_backoff = Backoff()


async def compile_with_nvcc(job: NvccJob, limits: Limits) -> Result:
    tools.find_host_compiler()
    with _backoff.attempt(hash((job, limits, *tools.installed("nvcc")))), scratch.folder() as folder:
        nvcc = await programs.for_target("nvcc", job.arch)
        compiler = f"nvcc {await tools.version(nvcc)}"
        command, folders = await command_in(folder, job, nvcc)
        command.append("-Xcompiler=-MD,-MF,depends")  # nvcc's own -MD would preprocess the file a second time
        env = {"TMPDIR": str(folder), "LC_ALL": "C"}
        finished = await run([*command, REMARKS], limits, cwd=folder, env=env)
        if finished.status and "Xopt" in finished.output:
            finished = await run(command, limits, cwd=folder, env=env)
        log = finished.output
        if finished.status and (fault := _TOOL_FAULT.search(log)):
            cap = f"; it may have passed its cap of {limits.memory} MiB (the `memory` setting)" if fault[2] else ""
            raise ToolError(f"{compiler}: {(fault[1] or fault[2]).strip()}{cap}")
        cubin, ptx = read_outputs(folder, compiler) if job.stage == "cubin" and not finished.status else (b"", "")
        return Result(
            log=log,
            cubin=cubin,
            ptx=ptx,
            compiler=compiler,
            details={"folders": folders},
            dependencies=tuple(sorted(await in_thread(_dependencies, folder, nvcc) - dict(job.files).keys())),
        )


async def command_in(folder: Path, job: NvccJob, nvcc: Path) -> tuple[list[str], list[str]]:
    """Write the job's files. Gives nvcc's command to run there, and the folder of each link that it names."""
    annotate = ["-Xptxas=-annotate"] if job.stage == "cubin" and await programs.annotates(nvcc) else []
    flags, folders = await in_thread(_lay_out, job, folder)
    command = [str(nvcc), f"-arch={job.arch}", "-lineinfo", _OLD_TARGETS, *_STAGES[job.stage], *annotate, *flags]
    return [*command, "-o", "output"], folders


def read_outputs(folder: Path, compiler: str) -> tuple[bytes, str]:
    """The cubin and the PTX of a compile that reported success."""
    cubin = _contents(folder / "output")
    # What a full disk has cut short must not reach the cache. An ELF file ends with its tables of headers.
    magic, segments, sections, *sizes = _ELF_HEADER.unpack_from(cubin.ljust(_ELF_HEADER.size, b"\xff"))
    if magic != b"\x7fELF" or len(cubin) < max(segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]):
        raise ToolError(f"{compiler} reported success, but wrote no cubin")
    return cubin, _contents(folder / f"{MAIN}.ptx").decode(errors="replace")


def named_text(path: Path, text: str) -> bytes:
    """A text that compilers will take for a file's, wherever it is written."""
    name = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'#line 1 "%s"\n%s\n' % (name, text.encode(errors="replace"))


def write_macros(job: NvccJob, folder: Path) -> None:
    """The preprocessor's response file, with the job's macros and forced headers."""
    macros = (re.sub(r"^-include=", "-include", flag) for flag in job.flags if flag.startswith(_FOR_RESPONSE_FILE))
    (folder / "macros").write_bytes(os.fsencode("\n".join(re.sub(r"(\W)", r"\\\1", each) for each in macros)))


def is_toolkits(path: Path, nvcc: Path) -> bool:
    return any(path.is_relative_to(home / folder) for home in _homes(nvcc) for folder in ("include", "targets"))


@cache
def _homes(nvcc: Path) -> set[Path]:
    return {nvcc.parents[1], nvcc.resolve().parents[1]}


def _mirror(job: NvccJob, root: Path) -> None:
    """Make a view of the whole file system in which the job's texts stand in for their files."""
    for path, text in job.files:
        copy = root / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(named_text(path, text))
    main = root / job.main.relative_to("/")
    main.with_name(f"{MAIN}.cu").hardlink_to(main)  # one file under two names, as `#pragma once` needs
    for real in {folder for path, _ in job.files for folder in path.parents}:
        copy = root / real.relative_to("/")
        with contextlib.suppress(OSError):
            for entry in {each.name for each in real.iterdir()} - {each.name for each in copy.iterdir()}:
                (copy / entry).symlink_to(real / entry)


def _lay_out(job: NvccJob, folder: Path) -> tuple[list[str], list[str]]:
    """Write the job's files, and give nvcc's flags with its input last, and the folder of each link.

    nvcc hands its arguments to a shell, unescaped. So each folder is reached through a link with a plain name,
    and macros and forced headers go to the preprocessor in a response file.
    """
    _mirror(job, folder / "mirror")
    folders: list[str] = []

    def link(real: Path) -> str:
        seen = folder / "mirror" / real.relative_to("/")
        (folder / f"{LINK}{len(folders)}").symlink_to(seen if seen.exists() else real)
        folders.append(str(real))
        return f"{LINK}{len(folders) - 1}"

    flags = []
    for flag in (each for each in job.flags if not each.startswith(_FOR_RESPONSE_FILE)):
        if searched := re.fullmatch(r"(-I|-isystem=|-idirafter=)(/.*)", flag, re.DOTALL):
            flags.append(searched[1].replace("-idirafter=", "-Xcompiler=-idirafter,") + link(Path(searched[2])))
        else:
            flags.append(flag)
    write_macros(job, folder)
    # nvcc would resolve a link to its input, and hand the shell the folder's real name.
    (folder / f"{MAIN}.cu").write_text(f'#include "{link(job.main.parent)}/{MAIN}.cu"\n')
    return [*flags, "-Xcompiler=@macros", f"{MAIN}.cu"], folders


def real_path(result: Result, name: str) -> Path:
    """The file that a name in a compiler's log or line table stands for."""
    name = _SPLIT_ESCAPE.sub(r"\1\\", name)
    name = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8) & 255]), os.fsencode(name)))
    linked = re.search(rf"{LINK}(\d+)/(.*)", name)
    return Path(os.path.normpath(f"{result.details['folders'][int(linked[1])]}/{linked[2]}" if linked else name))


def _contents(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _dependencies(folder: Path, nvcc: Path) -> set[Path]:
    rule = os.fsdecode(_contents(folder / "depends")).partition(":")[2]
    names = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in re.findall(r"(?:\\[^\n]|[^\s\\])+", rule))
    own = folder.resolve()
    paths = (_installed(name, nvcc) if name.startswith("/") else (own / name).resolve() for name in names)
    return {path for path in paths if path and not path.is_relative_to(own)}


@lru_cache(maxsize=4096)
def _installed(name: str, nvcc: Path) -> Path | None:
    """Each compile names the same few hundred. None for one of the toolkit's."""
    return None if is_toolkits(Path(name).resolve(), nvcc) else Path(name)


async def disassemble(job: DisassemblyJob, limits: Limits) -> Result:
    only = ["-fun", ",".join(map(str, job.functions))] if job.functions else []
    with _backoff.attempt(hash((job, limits))):
        return Result(log=await nvdisasm.read(job.cubin, ["-c", "-gi", *only], limits))
