"""`cupyx.jit.rawkernel`."""

from kernelsight.engine.report import Stage

BLEND = """
    import cupy as cp
    from cupyx import jit
    import settings

    @jit.rawkernel(device=True)
    def twice(v):
        return v * {factor}

    @jit.rawkernel()
    def blend(a, order, n):
        i = jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x
        if i < n:
            a[order[i]] = twice(cp.sin(a[i])) + settings.BIAS
    {launch}
    """
LAUNCH = "blend[4, 64](cp.ones(256), cp.arange(256), 256)"


def test_types_and_lines_are_the_transpilers(checker):
    checker.write("settings.py", "import numpy\nBIAS = numpy.float32(0.5)\n")
    (kernel,) = checker.report("host.py", BLEND.format(factor="cp.exp(v)", launch=LAUNCH)).kernels
    assert (kernel.signature, kernel.signature_source) == ("(float64[::1], int64[::1], int32)", "launch")
    types = {span.text: kinds for span, kinds in kernel.types.items()}
    assert [types[each][0] for each in ("i", "n", "order[i]", "v * cp.exp(v)", "a")] == [
        "uint32",
        "int32",
        "int64",
        "float64",
        "float64[::1]",
    ]
    assert kernel.launches[0].block == (64,)
    assert {6, 10, 11, 12} <= {place.line for each in kernel.listing.instructions for place in each.places}


def test_types_are_assumed_from_use(checker):
    checker.write("settings.py", "BIAS = 1\n")
    kernel = checker.kernel("host.py", BLEND.format(factor=2, launch=""))
    assert kernel.binary
    assert (kernel.signature, kernel.signature_source) == ("(float32[::1], int32[::1], int32)", "assumed")


def test_an_error_stands_at_its_expression_with_the_call_that_led_there(checker):
    checker.write("settings.py", "BIAS = 1\n")
    (error,) = checker.report("host.py", BLEND.format(factor="gain", launch=LAUNCH)).findings
    assert (error.span.text, error.message) == ("gain", "Unbound name: gain.")
    assert error.related[0].span.text == "twice(cp.sin(a[i]))"


def test_the_transpiler_makes_no_call_that_has_effects(checker):
    target = checker.folder / "written"
    calls = [f"open('{target}', 'w')", f"numpy.savetxt('{target}', (1,))", f"numpy.float32(1).tofile('{target}')"]
    kernels = "".join(f"@jit.rawkernel()\ndef k{at}(a):\n    a[0] = {each}\n" for at, each in enumerate(calls))
    report = checker.report("host.py", f"import numpy\nfrom cupyx import jit\n{kernels}", until=Stage.COMPILED)
    assert [each.reason.startswith("it would take the call") for each in report.kernels] == [True] * 3
    assert not target.exists()


def test_the_source_rules_read_the_transpilers_types(checker):
    program = """
    import cupy as cp
    from cupyx import jit

    @jit.rawkernel(mode="numpy")
    def fade(a):
        a[jit.threadIdx.x] = a[jit.threadIdx.x] / 0.37
    #                                             ^^^^ float64-promotion

    @jit.rawkernel()
    def single(a):
        a[jit.threadIdx.x] = a[jit.threadIdx.x] / 0.37

    @jit.rawkernel()
    def gather(a, w):
        i = cp.int64(jit.grid(1))
        a[i] = a[i // w]
    #            ^^^^^^ wide-index

    a = cp.ones(64, cp.float32)
    fade[1, 64](a), single[1, 64](a), gather[1, 64](a, cp.int64(7))
    """
    checker.marked("host.py", program)
    assert "/ cp.float32(0.37)" in checker.fixed("host.py", None, "float64-promotion")[1]
