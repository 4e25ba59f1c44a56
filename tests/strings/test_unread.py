"""Kernels of libraries that are not read are listed, and so do not pass for clean."""

import json

from support.checking import command_line

PROGRAM = """
    import cuda.tile as ct
    import cupy
    import triton as tr
    import warp as wp

    @tr.jit
    def twice(x):
        return 2 * x

    @tr.autotune(configs=[], key=[])
    @tr.jit(debug=True)
    def add(x):
        twice(x)

    @wp.func
    def helper(x):
        return x

    @wp.kernel
    def step(x): ...

    @ct.kernel
    def tiled(x): ...

    @cupy.fuse()
    def squared(x):
        return x * x

    def plain(x):
        return x + 1

    fused = cupy.fuse(plain)
    """
LISTED = [("add", 12), ("step", 20), ("tiled", 23), ("squared", 26), ("plain", 32)]


def test_each_has_its_line_and_a_reason_and_the_exit_code_is_zero(checker):
    path = checker.write("others.py", PROGRAM)
    run = command_line("check", path, "--arch", "sm_90", "--format", "json")
    kernels = json.loads(run.stdout)["files"][0]["kernels"]
    assert [(each["name"], each["line"]) for each in kernels] == LISTED
    assert all(each["registers"] is None and each["reason"].endswith("are not checked") for each in kernels)
    text = command_line("check", path, "--arch", "sm_90")
    assert "others.py:12:5: add: not compiled: Triton kernels are not checked" in text.stdout
    assert "5 not compiled, and so not checked" in text.stdout
    assert (run.returncode, text.returncode) == (0, 0)


def test_names_of_the_users_own_are_no_kernels(checker):
    text = "import warp_utils as warp\nfrom fuse import fuse\n@warp.kernel\n@fuse\ndef f(): ...\n"
    assert not checker.report("own.py", text).kernels


def test_a_file_that_does_not_parse_keeps_them_and_gets_no_error(checker):
    report = checker.report("typing.py", "import triton\n@triton.jit\ndef add(x):\n    x = (\n")
    assert ([each.name for each in report.kernels], list(report.findings)) == (["add"], [])
