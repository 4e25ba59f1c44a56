"""`cupy.ElementwiseKernel` and `cupy.ReductionKernel`."""

import json

import pytest

from kernelsight.engine import analysis
from kernelsight.engine.jobs.compiler import JobCompiler, Runner
from kernelsight.engine.report import Stage
from kernelsight.frontends.api import Context
from kernelsight.model.machine import Target
from kernelsight.model.settings import Settings
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import apply_edits

SCALE = 'import cupy as cp\n{pin}scale = cp.ElementwiseKernel("T x, T k", "T y", "y = x * k", "scale")\n{launch}\n'


def planned(checker, text):
    snapshot = Snapshot()
    context = Context(snapshot, Settings(), Target("sm_90", "setting"))
    return analysis.plan(snapshot.read(checker.write("host.py", text)), context)


@pytest.fixture(scope="module")
def subjects_of(_warm):
    loop, runner = _warm[0], Runner()

    def run(checker, text):
        outcomes = [
            loop.run_until_complete(each.run(JobCompiler(runner, Settings()))) for each in planned(checker, text)
        ]
        return [subject for outcome in outcomes for subject in outcome.subjects]

    yield run
    loop.run_until_complete(runner.agents.close())


def test_the_program_has_types_and_leads_back_to_the_strings(checker, subjects_of):
    (subject,) = subjects_of(
        checker,
        """
        import cupy as cp
        curve = cp.ElementwiseKernel("float32 x, raw float32 table", "float32 y", '''
            float v = x * table[i % 7];  // a comment
            y = 1.0 / v;
        ''', "curve")
        """,
    )
    nodes = {node.text: node for node in subject.program.nodes()}
    assert (nodes["1.0"].span.text, nodes["1.0"].span.line) == ("1.0", 3)
    kinds = [str(nodes[each].type) for each in ("1.0 / v", "x * table[i % 7]", "i % 7", "y")]
    assert kinds == ["float64", "float32", "int64", "float32"]
    assert "y = 1.0f / v" in apply_edits([nodes["1.0"].replace("1.0f")]).popitem()[1].text
    assert (subject.kernel.span.text, subject.kernel.signature_source) == ("curve", "declared")


def test_types_come_from_a_pin_then_a_recording_then_launches(checker):
    def signatures(pin=""):
        launch = "scale(cp.ones(9, 'e'), 2)\nscale(cp.ones(99, 'e'), 3)\nscale(cp.ones((4, 4)), 2.0)"
        kernels = [each.kernels[0] for each in planned(checker, SCALE.format(pin=pin, launch=launch))]
        return [(each.signature, each.signature_source, len(each.launches)) for each in kernels]

    assert signatures() == [
        ("(float16[::1], float16, float16[::1])", "launch", 2),
        ("(float64[:, ::1], float64, float64[:, ::1])", "launch", 1),
    ]
    arguments = [{"dtype": "int8", "shape": [4], "layout": "C"}] * 2
    entry = {"kind": "elementwise", "name": "scale", "scope": "<module>", "line": 2}
    entry["launches"] = [{"arguments": arguments}]
    checker.write("kernelsight.launches.json", json.dumps({"version": 1, "files": {"host.py": [entry]}}))
    assert signatures() == [("(int8[::1], int8[::1], int8[::1])", "recorded", 1)]
    assert signatures("# kernelsight: signature (int32[:], int32)\n")[0][:2] == (
        "(int32[:], int32, int32[::1])",
        "pinned",
    )


def test_assumed_types_come_with_a_pin_that_gives_the_same_code(checker, subjects_of):
    (assumed,) = subjects_of(checker, SCALE.format(pin="", launch=""))
    (pinned,) = subjects_of(checker, apply_edits(assumed.pins[0].edits).popitem()[1].text)
    assert (assumed.kernel.signature_source, pinned.kernel.signature_source) == ("assumed", "pinned")
    assert assumed.kernel.binary.cubin == pinned.kernel.binary.cubin


def test_axes_are_merged_and_indices_narrowed_as_in_a_launch(checker, subjects_of):
    launches = ["cp.ones(64)", "cp.ones((8, 8, 8))", "cp.ones((8, 8)).T", "cp.ones((8, 8, 8))[:, :, ::2]"]
    launch = "\n".join(f"scale({each}, 2)" for each in launches)
    flat, cube, turned, strided = (
        each.kernel.binary for each in subjects_of(checker, SCALE.format(pin="", launch=launch))
    )
    assert flat.cubin == cube.cubin
    assert flat.instructions < turned.instructions < strided.instructions
    (large,) = subjects_of(checker, SCALE.format(pin="", launch="scale(cp.ones(1 << 33), 2)"))
    assert large.kernel.binary.cubin != flat.cubin


def test_errors_stand_at_the_users_token_unless_the_types_are_assumed(checker):
    report = checker.report(
        "host.py",
        """
        import cupy as cp
        cp.ElementwiseKernel("float32 x", "float32 y", "y = x * gain", "declared")
        cp.ElementwiseKernel("T x", "T y", "y = x.nothing", "generic")
        cp.ElementwiseKernel("float32 x, i", "float32 y", "y = x", "parameters")
        cp.ReductionKernel("int32 x, int32 w", "int32 y", "x", "a + c", "y = a", "0", "total")
        # kernelsight: signature (real[:])
        cp.ElementwiseKernel("int8 x", "int8 y", "y = x")
        """,
    )
    assert [each.span.text for each in report.findings] == ["gain", "i", "a + c", "(real[:])"]
    assert next(each for each in report.kernels if each.name == "generic").reason.startswith("with the types (float32")


def test_use_suggests_integers_and_the_axes_of_raw_arrays(checker):
    kernel = checker.kernel(
        "host.py",
        """
        import cupy
        cupy.ElementwiseKernel("raw T a, S row, float32 n", "T y", "int at[] = {row % 4, 0}; y = a[at] * k",
                               "pick", loop_prep="float k = 1 / n")
        """,
    )
    assert kernel.binary
    assert kernel.signature == "(float32[:, ::1], int32[::1], float32, float32[::1])"


def test_arrays_of_unknown_sizes_are_broadcast_together(checker):
    launch = "def run(n, m):\n    scale(cp.ones((n, m)), cp.ones((m,)))"
    kernel = checker.kernel("host.py", SCALE.format(pin="", launch=launch))
    assert kernel.binary
    assert kernel.signature == "(float64[:, ::1], float64[::1], float64[:, ::1])"


def test_a_reduction_that_only_cub_would_break_is_no_error_without_such_a_launch(checker):
    text = 'import cupy\ncupy.ReductionKernel("float32 x", "float32 y", "exp(x)", "a + b", "y = a", "0", "total")'
    assert checker.kernel("host.py", text).binary


def test_a_recording_goes_to_its_own_kernel_only(checker):
    definition = {"in_params": "T x", "out_params": "T y", "operation": "y = -x"}
    entry = {"kind": "elementwise", "name": "kernel", "scope": "<module>", "line": 3, "definition": definition}
    entry["launches"] = [{"arguments": [{"dtype": "int8", "shape": [4], "layout": "C"}]}]
    checker.write("kernelsight.launches.json", json.dumps({"version": 1, "files": {"host.py": [entry]}}))
    text = "import cupy\n" + 'cupy.ElementwiseKernel("T x", "T y", input())\n' * 2
    first, second = checker.report("host.py", text, until=Stage.COMPILED).kernels
    assert "`input()`" in first.reason
    assert (bool(second.binary), second.signature_source) == (True, "recorded")


def test_a_reduction_goes_through_cub_where_cupy_would_take_it(checker):
    report = checker.report(
        "host.py",
        """
        import cupy as cp
        norm = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "length")
        norm(cp.ones((512, 512), "f"), axis=0)
        norm(cp.ones(1 << 20, "f"))
        """,
        until=Stage.COMPILED,
    )
    assert all(each.binary and each.span.text == "length" for each in report.kernels)
    assert [(each.signature[-6:], "CUB" in "".join(each.notes)) for each in report.kernels] == [
        ("xis=0)", False),
        ("pass 1", True),
        ("pass 2", True),
    ]
