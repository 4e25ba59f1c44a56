"""Files and folders as users really have them give the results of clean ones."""

import asyncio
import json
import os
import resource
import subprocess
import sys

import pytest
import pytest_lsp
from lsprotocol import types

from kernelsight.engine.jobs.cache import Cache
from kernelsight.engine.report import Stage
from kernelsight.launches.recording import NAME as RECORDING
from kernelsight.model.jobs import Result

KERNEL = 'extern "C" __global__ void scale(float* a) {\n    a[0] = /* NOTE */ a[1] * 0.1;\n}\n'
TEXTS = {
    "k.cu": f"// NOTE\n{KERNEL}",
    "raw.py": f'import cupy\n# NOTE\nk = cupy.RawKernel("""\n{KERNEL}""", "scale")\n',
    "jit.py": 'from numba import cuda\n# NOTE\n@cuda.jit("void(float32[::1])")\n'
    'def scale(a):\n    "NOTE"; a[0] = a[1] * 0.1\n',
}
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "form feed": lambda text: ("\f" + text.replace("NOTE", "a\fb\u2028c")).encode(),
    "emoji": lambda text: text.replace("NOTE", "é 😀").encode(),
    "latin-1": lambda text: text.replace("NOTE", "café", 1).encode("latin-1"),
    "no last newline": lambda text: text.rstrip().encode(),
}


def gist(report):
    (kernel,) = report.kernels
    assert kernel.binary, kernel.reason
    findings = [(each.rule, each.span.line, each.span.text) for each in report.findings]
    return kernel.span.text, kernel.span.line, kernel.binary.instructions, kernel.binary.resources, findings


@pytest.mark.parametrize("name", TEXTS)
def test_however_a_file_is_saved_and_named(checker, name):
    clean = gist(checker.report(name, TEXTS[name]))
    assert [rule for rule, *_ in clean[-1]] == ["float64-promotion"]
    for way, save in SAVED.items():
        assert gist(checker.report(name, save(TEXTS[name]))) == clean, way
    assert gist(checker.report(f"mes données 😀/l'été (2) {name}", TEXTS[name])) == clean


@pytest.mark.parametrize(("encoding", "codec", "size"), [("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2)])
async def test_positions_after_an_emoji_in_either_encoding(launch, encoding, codec, size):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    capabilities.general.position_encodings = [encoding]
    editor = await launch(capabilities=capabilities)
    for name in ("untitled:Untitled-1", "mes données/é 😀.cu"):
        before = "/* é😀\f\u2028 */ __global__ void k(int* a) { *a = "
        editor.open(name, f"\ufeff// first\r\n{before}typo; }}\r\n", "cuda-cpp")
        start = len(before.encode(codec)) // size
        where = types.Range(types.Position(1, start), types.Position(1, start + 4))
        (error,) = await editor.reach(name)
        assert error.range == where
        editor._change(name, "", types.TextDocumentContentChangePartial(where, "42"))
        assert await editor.reach(name) == []


def checked(folder, cache, **more):
    command = [sys.executable, "-m", "kernelsight", "check", "--arch=sm_90", "--format=json", "k.cu"]
    env = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    finished = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False, **more)
    assert (finished.returncode, finished.stderr) == (0, "")
    return json.loads(finished.stdout)


def test_a_cache_that_is_corrupt_or_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(int* a) { *a = 1; }\n")
    clean = checked(tmp_path, tmp_path / "cache")
    entries = [each for each in (tmp_path / "cache").rglob("*") if each.is_file()]
    assert entries and clean["files"][0]["kernels"][0]["registers"]
    for at, entry in enumerate(entries):
        data = entry.read_bytes()
        entry.write_bytes(data[: len(data) // 2] if at % 2 else data[:40] + bytes(8) + data[48:])
    assert checked(tmp_path, tmp_path / "cache") == clean
    assert checked(tmp_path, tmp_path / "k.cu/cache") == clean  # not even root can write below a file


def test_a_full_cache_folder_only_costs_time(tmp_path, monkeypatch):
    """A limit on the size of files fails a write half way, as a full disk does."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache, result, limits = Cache(), Result(cubin=os.urandom(9999)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        cache.put("key", result)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cache.get("key") == result
    assert Cache().get("key") is None
    assert not [each for each in tmp_path.rglob("*") if each.is_file()]


@pytest.mark.parametrize("text", [b"\xff\x00", b'{"version": 1, "files": {"jit.py": [7', b"[" * 100_000], ids=len)
def test_a_corrupt_recording_is_a_note(checker, text):
    checker.write(RECORDING, text)
    (kernel,) = checker.report("jit.py", TEXTS["jit.py"], until=Stage.COMPILED).kernels
    assert kernel.binary and any(RECORDING in note for note in kernel.notes)


async def test_two_servers_share_one_cache(launch, tmp_path):
    editors = await asyncio.gather(*(launch(XDG_CACHE_HOME=str(tmp_path / "cache")) for _ in range(2)))
    for editor in editors:
        editor.open("k.cu", "__global__ void k(int* a) { __shared__ int s[8]; s[*a] = 1; *a = s[a[1]]; }")
    for size in (8, 16):
        for editor in editors:
            editor.replace("k.cu", "s[8]", f"s[{size}]")
        assert await asyncio.gather(*(editor.reach("k.cu") for editor in editors)) == [[], []]
        first, second = [await editor.hover("k.cu", "k(int") for editor in editors]
        assert first == second and f"{4 * size} B shared" in first
