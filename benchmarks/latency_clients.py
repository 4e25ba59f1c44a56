"""The editors and the baselines of `latency.py`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from latency_kernels import Case
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from kernelsight.engine import analysis
from kernelsight.engine.configuration import settings_for
from kernelsight.engine.jobs.compiler import JobCompiler, Runner
from kernelsight.frontends.api import Context
from kernelsight.frontends.cuda_cpp.plan import unit_for
from kernelsight.frontends.registry import COMPILE_ALONE
from kernelsight.model.jobs import AgentJob, Job
from kernelsight.model.kernel import Kernel
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source
from kernelsight.toolchain import tools

ARCH = "sm_90"
SERVER = (sys.executable, "-m", "kernelsight", "server")
FLAGS: list[str] = []
"""For CUDA C++, from the command line."""
STAGES = ("planned", "compiled", "checked", "done")
PATIENCE = 600
COUNTS = re.compile(r"\d+ registers · \d+ instructions")

# Linux shares a busy machine out by session, and each of the server's compilers has one of its own.
_ALONE = {"start_new_session": True}

# It compiles as an agent does, less the self-test. The second compile is the warm one.
_FRESH = """
import base64, importlib, json, subprocess, sys, time
library, first, second, nvdisasm = json.load(sys.stdin)
compiler = importlib.import_module(f"kernelsight.agent.{library}.compiler")
if library == "numba":
    compiler.hooks.install(compiler._compiler._observer)
open("out.cubin", "wb").write(base64.b64decode(compiler.handle(json.loads(first))["cubin"]))
compiled = time.monotonic()
subprocess.run([nvdisasm, "-c", "-gi", "out.cubin"], check=True, stdout=subprocess.DEVNULL)
listed = time.monotonic()
assert compiler.handle(json.loads(second))["cubin"]
print(json.dumps([compiled, listed, time.monotonic()]))
"""


_CAPABILITIES = types.ClientCapabilities(
    text_document=types.TextDocumentClientCapabilities(
        hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown]),
        code_action=types.CodeActionClientCapabilities(
            code_action_literal_support=types.ClientCodeActionLiteralOptions(types.ClientCodeActionKindOptions([]))
        ),
    )
)


class Editor:
    """A client that sends whole texts, and asks for the lenses whenever the server has news."""

    def __init__(self) -> None:
        self.client = LanguageClient("latency", "1")
        self.versions: dict[str, int] = {}
        self._stages: dict[str, tuple[int, str]] = {}
        self._diagnosed: dict[str, types.PublishDiagnosticsParams] = {}
        self._news = asyncio.Event()

        @self.client.feature("kernelsight/status")
        def status(params) -> None:
            self._stages[params.uri] = params.version, params.stage
            self._news.set()

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def diagnosed(params: types.PublishDiagnosticsParams) -> None:
            self._diagnosed[params.uri] = params
            self._news.set()

    @property
    def pid(self) -> int:
        return self.client._server.pid

    def send(self, case: Case, text: str) -> float:
        """When it was sent."""
        uri, began = case.path.as_uri(), time.monotonic()
        version = self.versions[uri] = self.versions.get(uri, 0) + 1
        if version == 1:
            language = "python" if case.path.suffix == ".py" else "cuda-cpp"
            item = types.TextDocumentItem(uri, language, version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            changes = [types.TextDocumentContentChangeWholeDocument(text)]
            identifier = types.VersionedTextDocumentIdentifier(version, uri)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, changes))
        return began

    async def _next(self) -> None:
        await asyncio.wait_for(self._news.wait(), PATIENCE)
        self._news.clear()

    def has_reached(self, case: Case, stage: str) -> bool:
        version, reached = self._stages.get(case.path.as_uri(), (0, ""))
        return version == self.versions[case.path.as_uri()] and reached in STAGES[STAGES.index(stage) :]

    async def reach(self, case: Case, stage: str) -> float:
        while not self.has_reached(case, stage):
            await self._next()
        return time.monotonic()

    async def diagnostics(self, case: Case) -> tuple[float, list[types.Diagnostic]]:
        uri = case.path.as_uri()
        while uri not in self._diagnosed or self._diagnosed[uri].version != self.versions[uri]:
            await self._next()
        return time.monotonic(), list(self._diagnosed[uri].diagnostics)

    async def lenses(self, case: Case) -> list[types.CodeLens]:
        identifier = types.TextDocumentIdentifier(case.path.as_uri())
        return list(await self.client.text_document_code_lens_async(types.CodeLensParams(identifier)))

    async def lens(self, case: Case) -> types.CodeLens:
        """The first of the edited kernel."""
        return next(each for each in await self.lenses(case) if each.command.arguments[0].get("kernel") == case.kernel)

    async def fix(self, case: Case, line: int) -> float:
        """When a line first had a verified fix. As editors do, it asks again whenever there is news."""
        at, name = types.Position(line, 12), types.TextDocumentIdentifier(case.path.as_uri())
        while True:
            final = self.has_reached(case, "done")
            asked = types.CodeActionParams(name, types.Range(at, at), types.CodeActionContext([]))
            if any(" -> " in each.title for each in await self.client.text_document_code_action_async(asked) or ()):
                return time.monotonic()
            if final:
                raise SystemExit(f"{case.label}: {case.kernel} has no fix")
            await self._next()

    async def counts(self, case: Case) -> tuple[float, str]:
        """When the edited kernel's lens first had counts of the present text, and what it said."""
        await self.reach(case, "planned")
        while True:
            final = self.has_reached(case, "checked")
            title = (await self.lens(case)).command.title
            if COUNTS.search(title) and not title.startswith("Stale"):
                return time.monotonic(), title
            if final:
                raise SystemExit(f"{case.label}: {case.kernel} has no new counts: {title}")
            await self._next()


@contextlib.asynccontextmanager
async def editing(*command: str) -> AsyncIterator[Editor]:
    editor = Editor()
    await editor.client.start_io(*command)
    try:
        await editor.client.initialize_async(
            types.InitializeParams(_CAPABILITIES, initialization_options={"arch": ARCH, "flags": FLAGS})
        )
        editor.client.initialized(types.InitializedParams())
        yield editor
    finally:
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()


class Baseline(NamedTuple):
    """In seconds."""

    cold: float
    """A new Python imports its library and compiles the kernel, or nvcc compiles the file."""
    nvdisasm: float
    """Of the kernel."""
    warm: float
    """A second compile in that Python, or the kernel's compile alone with its headers already read."""


class _Recorder:
    """Runs jobs as the server does, and keeps them."""

    def __init__(self, case: Case) -> None:
        self.runner, self.jobs, self._case = Runner(), list[Job](), case

    async def run(self, job: Job, started=None):
        result = await JobCompiler(self.runner, Settings()).run(job, started)
        self.jobs += [job] * bool(result.cubin)
        return result

    def after_edit(self) -> Context:
        path = self._case.path
        snapshot = Snapshot({path: Source(path, self._case.edited())})
        return Context(snapshot, settings_for(path, snapshot, {"flags": FLAGS}), Target(ARCH, "setting"))

    async def kernel(self) -> Kernel:
        """The edited one, compiled after a new edit."""
        context, name = self.after_edit(), self._case.kernel
        builds = analysis.plan(context.snapshot.read(self._case.path), context)
        outcome = await next(each for each in builds if name in [kernel.name for kernel in each.kernels]).run(self)
        return min((each.kernel for each in outcome.subjects if each.kernel.name == name), key=lambda k: k.signature)


async def baseline(case: Case, samples: int) -> Baseline:
    recorder, found = _Recorder(case), []
    kernel = await recorder.kernel()
    if kernel.recipe:
        await COMPILE_ALONE([kernel], recorder.after_edit(), recorder)
    else:
        await recorder.kernel()
    first, last = recorder.jobs[0], recorder.jobs[-1]
    for _ in range(samples):
        if isinstance(last, AgentJob):
            found.append(_fresh_python(first, last))
            continue
        context, began = recorder.after_edit(), time.monotonic()
        (binary,) = (await COMPILE_ALONE([kernel], context, recorder)).binaries
        warm = time.monotonic() - began
        found.append(Baseline(plain_nvcc(case.path, last.whole.flags)[0], _nvdisasm(binary.cubin), warm))
    await recorder.runner.agents.close()
    return Baseline(*map(median, zip(*found, strict=True)))


def _fresh_python(first: AgentJob, second: AgentJob) -> Baseline:
    given = json.dumps([first.library, first.request, second.request, str(tools.find("nvdisasm"))])
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "CUDA_CACHE_DISABLE": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        output = subprocess.check_output(
            [sys.executable, "-c", _FRESH], input=given, text=True, cwd=folder, env=env, **_ALONE
        )
    compiled, listed, again = json.loads(output)
    return Baseline(compiled - began, listed - compiled, again - listed)


def timed(command: Sequence[str | Path], **options) -> tuple[float, subprocess.CompletedProcess]:
    began = time.monotonic()
    run = subprocess.run(command, capture_output=True, check=False, **_ALONE, **options)
    return time.monotonic() - began, run


def _nvdisasm(cubin: bytes) -> float:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        return timed([tools.find("nvdisasm"), "-c", "-gi", file.name])[0]


def plain_nvcc(path: Path, flags: Sequence[str]) -> tuple[float, bytes]:
    """Seconds for `nvcc -cubin`, and the cubin."""
    flags = [each.replace("-idirafter=", "-Xcompiler=-idirafter,") for each in flags]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        seconds, run = timed(
            [tools.find("nvcc"), "-cubin", f"-arch={ARCH}", "-lineinfo", *flags, path, "-o", file.name]
        )
        assert not run.returncode, run.stderr
        return seconds, Path(file.name).read_bytes()


def nvcc_and_nvdisasm(path: Path) -> float:
    snapshot = Snapshot()
    context = Context(snapshot, settings_for(path, snapshot, {"flags": FLAGS}), Target(ARCH, "setting"))
    source = snapshot.read(path)
    seconds, cubin = plain_nvcc(path, unit_for(source, source, context)[0].flags)
    return seconds + _nvdisasm(cubin)


def memory(pid: int) -> tuple[float, float]:
    """MB: the resident size of a process, and the proportional size of it and all its descendants."""
    sizes, family = {}, [pid]
    for each in family:
        with contextlib.suppress(OSError):
            sizes[each] = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{each}/smaps_rollup").read_text()))
            for task in Path(f"/proc/{each}/task").iterdir():
                family += map(int, (task / "children").read_text().split())
    return int(sizes[pid]["Rss"]) * 1024 / 1e6, sum(int(each.get("Pss", 0)) for each in sizes.values()) * 1024 / 1e6
