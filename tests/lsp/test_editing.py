"""Open, edit, diagnostics, hover and fixes, on the real server."""

import json
import os
import re
import signal
from pathlib import Path

from lsprotocol import types

from kernelsight.launches import recording
from support.processes import alive, descendants, until

EXAMPLES = Path(__file__).parents[2] / "examples"
MOSAIC, FILTER, SUM = (
    (EXAMPLES / name).read_text() for name in ("numba_mosaic.py", "cuda_filter.cu", "cupy_block_sum.py")
)
ENDLESS = """
template <int N> __device__ __forceinline__ float grow(float x) { return grow<N - 1>(x) * grow<N - 1>(x + N); }
template <> __device__ float grow<0>(float x) { return sinf(x); }
__global__ void endless(float* a) { a[0] = grow<24>(a[1]); }
"""


def instructions(hover):
    return int(re.search(r"(\d+) instructions", hover)[1])


async def test_a_numba_kernel_from_opening_to_the_narrowing_fix(editor):
    await editor.start()
    editor.open("k.py", MOSAIC)
    (diagnostic,) = await editor.reach("k.py")
    assert (diagnostic.code, diagnostic.range) == ("wide-index", editor.range("k.py", "i // width"))
    before = await editor.hover("k.py", "mosaic(image")
    for words in ("registers", "FP64", "Spills: none", "B shared", "256 threads", "limited by", "sm_90", "numba-cuda"):
        assert words in before.replace("\\", "")
    assert "on this line" in await editor.hover("k.py", "    column = ")

    (fix,) = [each for each in await editor.actions("k.py", "i // width") if each.is_preferred]
    editor.apply(fix.edit)
    assert await editor.reach("k.py") == []
    after = await editor.hover("k.py", "mosaic(image")
    assert f"{instructions(before)} -> {instructions(after)} instructions" in fix.title


async def test_an_explosion_is_not_waited_for_and_its_fix_updates_the_launch(editor):
    await editor.start()
    editor.open("k.cu", FILTER)
    (diagnostic,) = await editor.reach("k.cu")
    assert diagnostic.code == "compile-explosion"
    assert "No counts" in await editor.hover("k.cu", "fir(const")
    assert "registers" in await editor.hover("k.cu", "gain(float")

    (fix,) = [each for each in await editor.actions("k.cu", "t < TAPS") if each.is_preferred]
    assert "->" not in fix.title
    editor.apply(fix.edit)
    assert "fir<<<1024, 128>>>(signal, taps, out, 8192);" in editor.texts["k.cu"]
    assert await editor.reach("k.cu") == []
    assert f"({instructions(await editor.hover('k.cu', 'fir(const'))} instructions" in fix.title


async def test_an_error_in_a_cupy_string_comes_and_goes_with_the_edit(editor):
    await editor.start()
    editor.open("k.py", SUM.replace("int i =", "/* 😀\f\u2028 */ int i ="))
    assert await editor.reach("k.py") == []
    assert "1,024 B shared" in await editor.hover("k.py", "block_sum(const")
    editor.replace("k.py", "blockIdx.x * blockDim", "blockidx.x * blockDim")
    (error,) = await editor.reach("k.py")
    assert (error.severity, error.range) == (types.DiagnosticSeverity.Error, editor.range("k.py", "blockidx"))
    editor.replace("k.py", "blockidx", "blockIdx")
    assert await editor.reach("k.py") == []


async def test_the_newest_edit_kills_the_compile_and_hover_does_not_wait_for_it(editor):
    await editor.start()
    editor.open("k.cu", ENDLESS)
    compilers = await until(lambda: [pid for pid, line in descendants(editor.pid).items() if "cicc --" in line])
    assert "Compiling" in await editor.hover("k.cu", "endless")
    editor.replace("k.cu", "grow<24>", "grow<0>")
    await editor.reach("k.cu")
    assert "registers" in await editor.hover("k.cu", "endless")
    assert not any(map(alive, compilers))


async def test_a_python_file_with_no_kernel_starts_no_process(editor):
    def faults_of_ended_children():
        return Path(f"/proc/{editor.pid}/stat").read_text().rpartition(")")[2].split()[8]

    await editor.start(options={})
    at_start = faults_of_ended_children()
    editor.open("plain.py", "import torch\nfrom numba import cuda, jit\nprint(cuda.is_available())\n")
    assert await editor.reach("plain.py") == []
    assert descendants(editor.pid) == {}
    assert faults_of_ended_children() == at_start


async def test_the_target_follows_the_setting_and_the_hover_says_where_it_came_from(editor):
    await editor.start(options={"arch": "sm_80"})
    editor.open("untitled:Untitled-1", "__global__ void one(float* a) { *a = 1; }", "cuda-cpp")
    await editor.reach("untitled:Untitled-1")
    assert "sm\\_80 (from the arch setting)" in await editor.hover("untitled:Untitled-1", "one")
    editor.expect_refresh("untitled:Untitled-1")
    editor.client.workspace_did_change_configuration(
        types.DidChangeConfigurationParams({"kernelsight": {"arch": "sm_75"}})
    )
    await editor.reach("untitled:Untitled-1")
    assert "sm\\_75" in await editor.hover("untitled:Untitled-1", "one")


async def test_unsaved_text_of_an_imported_file_refreshes_the_kernel(editor):
    (editor.folder / "sizes.py").write_text("TILE = 32\n")
    await editor.start()
    editor.open(
        "k.py",
        """
        from numba import cuda, float32
        from sizes import TILE

        @cuda.jit("void(float32[::1])")
        def swap(a):
            tile = cuda.shared.array(TILE, float32)
            tile[cuda.threadIdx.x] = a[0]
            cuda.syncthreads()
            a[1] = tile[3]
        """,
    )
    await editor.reach("k.py")
    assert "128 B shared" in await editor.hover("k.py", "swap")
    editor.expect_refresh("k.py")
    editor.open("sizes.py", "TILE = 64\n")
    await editor.reach("k.py")
    assert "256 B shared" in await editor.hover("k.py", "swap")


async def test_a_killed_compiler_gives_one_diagnostic_and_the_next_edit_works(editor):
    await editor.start()
    editor.open("k.cu", ENDLESS)
    found = await until(lambda: [pid for pid, line in descendants(editor.pid).items() if re.match(r"\S*/cicc ", line)])
    os.kill(found[0], signal.SIGKILL)
    (diagnostic,) = await editor.reach("k.cu")
    assert diagnostic.code == "tool-error"
    editor.replace("k.cu", "grow<24>", "grow<0>")
    assert await editor.reach("k.cu") == []


async def test_an_open_editor_picks_up_a_new_recording(editor):
    await editor.start()
    editor.open("k.py", "from numba import cuda\n@cuda.jit\ndef one(a):\n    a[0] = 1\n")
    await editor.reach("k.py")
    assert "assumed" in await editor.hover("k.py", "one")

    entry = {
        "name": "one",
        "kind": "numba",
        "scope": "<module>",
        "line": 3,
        "signature": "(int16[::1],)",
        "launches": [{"arguments": [{"dtype": "int16", "shape": [64], "layout": "C"}], "grid": [1], "block": [64]}],
    }
    file = editor.folder / recording.NAME
    file.write_text(json.dumps({"version": 1, "files": {"k.py": [entry]}}))
    editor.expect_refresh("k.py")
    event = types.FileEvent(file.as_uri(), types.FileChangeType.Created)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    await editor.reach("k.py")
    assert "`(int16[::1])` (recorded)" in await editor.hover("k.py", "one")


async def test_a_launch_that_is_added_in_another_file_refreshes_the_kernel(editor):
    text = "from numba import cuda\n@cuda.jit\ndef k(a):\n    a[0] = 1\ndef run(a):\n    k[1, 1](a)\n"
    (editor.folder / "kernels.py").write_text(text)
    await editor.start()
    editor.open("kernels.py", text)
    await editor.reach("kernels.py")
    assert "assumed" in await editor.hover("kernels.py", "k(a)")

    editor.expect_refresh("kernels.py")
    (editor.folder / "saved.py").write_text("import numpy, kernels\nkernels.run(numpy.ones(1, 'int16'))\n")
    await editor.reach("kernels.py")
    assert "int16" in await editor.hover("kernels.py", "k(a)")

    editor.expect_refresh("kernels.py")
    editor.open("unsaved.py", "import numpy, kernels\nkernels.k[1, 1](numpy.ones(1, 'uint8'))\n")
    await editor.reach("kernels.py")
    assert "uint8" in await editor.hover("kernels.py", "k(a)")
