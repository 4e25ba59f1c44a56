"""On-demand actions, with and without resolve, and the hovers inside a kernel."""

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException

CPP = """
constexpr int ROUNDS = 12;
constexpr int TILE = 64;
__device__ float step(float x) { return x * x + 0.25f; }
__global__ void orbit(float* a, long long n) {
    __shared__ float tile[TILE];
    for (long long i = threadIdx.x; i < n; i += blockDim.x) {
        float x = a[i];
#pragma unroll
        for (int r = 0; r < ROUNDS; ++r)
            x = step(x);
        tile[threadIdx.x] = x;
    }
    __syncthreads();
    a[0] = tile[1];
}
__global__ void fill(float* a) { a[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
void run(float* a) {
    orbit<<<1, TILE>>>(a, 1000);
    fill<<<4096, 32>>>(a);
}
"""
NUMBA = """
import numpy as np
from numba import cuda

@cuda.jit(device=True)
def total(a, n):
    s = 0
    for k in range(n):
        s += a[k]
    return s

@cuda.jit
def work(a, w, h, scale):
    t = cuda.threadIdx.x
    area = w * h
    v = a[t]
    a[t] = v * 2 + total(a, area) * scale

work[1, 32](np.ones(32, np.float32), np.int32(4), np.int32(8), 0.5)
"""


def named(actions, start):
    return next(each for each in actions if each.title.startswith(start))


async def test_a_constant_becomes_a_parameter_through_resolve_or_says_why_not(editor):
    await editor.start()
    editor.open("k.cu", CPP)
    await editor.reach("k.cu")
    assert "sizes the array `tile`" in named(await editor.actions("k.cu", "TILE]"), "Make TILE").disabled.reason

    offered = named(await editor.actions("k.cu", "ROUNDS; ++r"), "Make ROUNDS")
    assert offered.edit is None
    resolved = await editor.client.code_action_resolve_async(offered)
    assert "instructions" in resolved.title
    assert "fully unrolled -> " in resolved.title
    editor.apply(resolved.edit)
    assert "orbit<<<1, TILE>>>(a, 1000, ROUNDS);" in editor.texts["k.cu"]
    assert await editor.reach("k.cu") == []
    with pytest.raises(JsonRpcException, match="has changed"):
        await editor.client.code_action_resolve_async(offered)


async def test_an_editor_without_resolve_gets_a_command_that_applies_the_edit(editor):
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    capabilities.text_document.code_action.resolve_support = None

    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply(params):
        editor.apply(params.edit)
        return types.ApplyWorkspaceEditResult(True)

    await editor.start(capabilities=capabilities)
    editor.open("k.cu", CPP)
    for needle, title, then in [
        ("i < n", "Narrow", "for (unsigned i"),
        ("4096", "Launch blocks", "fill<<<2048, 64>>>"),
    ]:
        await editor.reach("k.cu")
        command = named(await editor.actions("k.cu", needle), title)
        await editor.client.workspace_execute_command_async(
            types.ExecuteCommandParams(command.command, command.arguments)
        )
        assert then.replace("unsigned", "int") in editor.texts["k.cu"].replace("unsigned", "int")


async def test_hovers_on_loops_device_functions_and_last_uses(editor):
    await editor.start()
    editor.open("k.cu", CPP)
    await editor.reach("k.cu")
    inner = await editor.hover("k.cu", "for (int r")
    assert "fully unrolled: 12 trips" in inner
    assert "no constant expression" in inner
    assert "`i` is a run-time value" in await editor.hover("k.cu", "for (long")
    assert "`step` costs" in await editor.hover("k.cu", "step(float")
    assert "from inlined calls" in await editor.hover("k.cu", "x = step")
    assert "hang on it" in await editor.hover("k.cu", "tile[threadIdx.x] = x")
    assert await editor.hover("k.cu", "void run") is None


async def test_hovers_give_the_device_s_types(editor):
    await editor.start()
    editor.open("k.py", NUMBA)
    await editor.reach("k.py", "checked")
    assert "`cuda.threadIdx.x` is `int32`" in await editor.hover("k.py", "threadIdx")
    assert "`w * h` is `int64`" in await editor.hover("k.py", "* h")
    assert "`v * 2` is `float64`" in await editor.hover("k.py", "* 2")
    merged = await editor.hover("k.py", "s += a")
    assert "`s` is `float64`" in merged
    assert "assigned `int64` and `float64`" in merged
    assert "`0.5` is a Python float, and becomes `float64`" in await editor.hover("k.py", "work[1")


async def test_fix_all_leaves_out_what_changes_results_and_ignore_silences_it(editor):
    await editor.start()
    editor.open(
        "k.cu",
        "__global__ void k(float* a, size_t w) {\n    a[(w + threadIdx.x) / w] = 1;\n    a[9] = a[8] * 0.1;\n}\n"
        "void run(float* a) { k<<<1, 32>>>(a, 8); }\n",
    )
    await editor.reach("k.cu")
    context = types.CodeActionContext([], only=[types.CodeActionKind.SourceFixAll])
    params = types.CodeActionParams(
        types.TextDocumentIdentifier(editor.uri("k.cu")), editor.range("k.cu", "void"), context
    )
    (everything,) = await editor.client.text_document_code_action_async(params)
    editor.apply((await editor.client.code_action_resolve_async(everything)).edit)
    assert [each.code for each in await editor.reach("k.cu")] == ["float64-promotion"]
    editor.apply(named(await editor.actions("k.cu", "0.1"), "Ignore").edit)
    assert "    // kernelsight: ignore float64-promotion\n    a[9]" in editor.texts["k.cu"]
    assert await editor.reach("k.cu") == []


async def test_an_errors_fix_stands_above_a_warnings_which_is_then_not_preferred(editor):
    text = """
        __global__ void flip(float* tiles) {
            __shared__ float tile[32][32];
            int x = threadIdx.x, y = threadIdx.y, i = blockIdx.x * 1024 + y * 32 + x;
            tile[y][x] = tiles[i];
            __syncthreads();
            tiles[i] = tile[x][y] * 0.3;
        }
        void run(float* tiles) { flip<<<500, dim3(32, 32)>>>(tiles); }
    """
    await editor.start({"arch": "sm_90", "rules": {"float64-promotion": "error"}})
    editor.open("k.cu", text)
    await editor.reach("k.cu")
    first, second, *_ = await editor.actions("k.cu", "tile[x][y]")
    assert [each.diagnostics[0].code for each in (first, second)] == ["float64-promotion", "bank-conflict"]
    assert not second.is_preferred
    assert second.title.startswith("Pad the rows of `tile` (32-way conflict -> none; ")
