"""`cupy.RawKernel` and `cupy.RawModule`."""

import json

from kernelsight.frontends.cupy.options import sift

from kernelsight.engine.report import Stage

SCALE = 'extern "C" __global__ void scale(float* a) {\n    a[threadIdx.x] *= FACTOR;\n}\n'


def compiled(checker, text, name="host.py"):
    return checker.report(name, text, until=Stage.COMPILED)


def errors(report):
    return [each for each in report.findings if each.rule == "compile-error"]


def test_every_way_to_build_a_string_gives_the_same_kernel(checker):
    report = compiled(
        checker,
        """
        import cupy as cp
        from string import Template
        HEAD, N = 'extern "C" __global__ void ', 3
        cp.RawKernel(HEAD + "a(float* x) { x[threadIdx.x] *= 3; }", "a")
        cp.RawKernel(f"{HEAD} b(float* x) {{ x[threadIdx.x] *= {N}; }}", "b")
        cp.RawKernel("%s c(float* x) { x[threadIdx.x] *= %d; }" % (HEAD, N), "c")
        cp.RawKernel("{} d(float* x) {{ x[threadIdx.x] *= {n}; }}".format(HEAD, n=N), "d")
        cp.RawKernel(Template("$h e(float* x) { x[threadIdx.x] *= $n; }").substitute(h=HEAD, n=N), "e")
        cp.RawKernel(HEAD + "f(float* x) { x[threadIdx.x] *= N; }", "f", ("-D N=3",))
        """,
    )
    assert [kernel.span.text for kernel in report.kernels] == list("abcdef")
    assert len({kernel.binary.instructions for kernel in report.kernels}) == 1


def test_kernels_that_share_a_source_are_listed_once_with_their_own_launches(checker):
    report = compiled(
        checker,
        """
        import cupy as cp
        CODE = 'extern "C" { __global__ void a(int* x) { *x = 1; }\\n__global__ void b(int* x) { *x = 2; } }'
        cp.RawKernel(CODE, "a")((1,), (32,), (cp.zeros(1, "i"),))
        cp.RawKernel(CODE, "b")((1,), (64,), (cp.zeros(1, "i"),))
        """,
    )
    assert [(each.name, each.launches[0].block) for each in report.kernels] == [("a", (32,)), ("b", (64,))]


def test_an_error_in_a_file_beside_the_module_is_shown_in_the_module(checker):
    checker.write("scale.cu", SCALE.replace("\n", "\r\n").encode())
    text = """
        import cupy, pathlib
        cupy.RawModule(code=(pathlib.Path(__file__).parent / "scale.cu").read_text(), options=%s)
        """
    (error,) = errors(checker.report("host.py", text % "()"))
    assert (error.span.text, error.related[0].span.text) == ("cupy.RawModule", "FACTOR")
    kernel = checker.kernel("host.py", text % '("-DFACTOR=2",)')
    assert kernel.binary
    assert (kernel.span.text, kernel.extent[0].path.name) == ("cupy.RawModule", "scale.cu")


def test_a_changed_header_changes_the_counts_with_either_backend(checker):
    text = f"""
        import cupy, os
        code = '#include "factor.h"\\n' + {SCALE!r}
        options = ("-I" + os.path.join(os.path.dirname(__file__), "my include"),)
        cupy.RawKernel(code, "scale", options)
        cupy.RawKernel(code, "scale", options, "nvcc")
        """
    counts = []
    for factor in ("2", "sinf(a[0])"):
        checker.write("my include/factor.h", f"// a factor\n#define FACTOR {factor}\n")
        kernels = compiled(checker, text).kernels
        assert ["NVRTC" in kernel.compiler for kernel in kernels] == [True, False]
        counts.append([kernel.binary.instructions for kernel in kernels])
    assert max(counts[0]) < min(counts[1])


def test_options_that_start_programs_or_write_files_are_left_out(tmp_path):
    given = ["--use_fast_math", "-ccbin=./evil", "--create-pch=out", "-Xcompiler=-fplugin=x", "-I inc"]
    for backend in ("nvcc", "nvrtc"):
        kept, (note,) = sift(given, backend, tmp_path / "host.py")
        assert kept == ("--use_fast_math", f"-I{tmp_path}/inc")
        assert "evil" in note


def test_name_expressions_instantiate_and_each_keeps_its_own_launches(checker):
    report = compiled(
        checker,
        """
        import cupy as cp
        names = [f"fill<{n}>" for n in range(20)]
        module = cp.RawModule(code="template <int N> __global__ void fill(int* a) { *a = N; }", name_expressions=names)
        module.get_function("fill<19>")((1,), (1,), (cp.zeros(1, "i"),))
        """,
    )
    assert len(report.kernels) == 8
    assert [each.signature for each in report.kernels if each.launches] == ["fill<19>(int*)"]
    assert "8 of the 20" in report.kernels[0].notes[0]


def test_cucomplex_is_translated(checker):
    kernel = checker.kernel(
        "host.py",
        """
        import cupy
        cupy.RawKernel('''#include <cuComplex.h>
        extern "C" __global__ void square(cuFloatComplex* z) { *z = cuCmulf(*z, *z); }''',
        "square", translate_cucomplex=True)
        """,
    )
    assert kernel.binary


def test_jitify_supplies_the_standard_headers(checker):
    source = '#include <cstdint>\nextern "C" __global__ void one(std::int32_t* a) { *a = 1; }'
    assert checker.kernel("host.py", f"import cupy\ncupy.RawKernel({source!r}, 'one', jitify=True)").binary


FACTORY = """
    import cupy
    def make(tile, extra={default}):
        return cupy.RawKernel(f'''extern "C" __global__ void k(float* a) {{{{
            __shared__ float s[{{tile}}]; s[threadIdx.x] = *a; __syncthreads(); *a = s[1] + {{extra}};
        }}}}''', "k")
    {call}
    """


def test_a_factory_takes_its_arguments_from_calls_and_defaults(checker):
    report = compiled(checker, FACTORY.format(default=1, call="make(16), make(64)"))
    assert [(each.binary.resources.shared, each.signature_source) for each in report.kernels] == [
        (64, "declared"),
        (256, "declared"),
    ]


def test_an_uncalled_factory_is_compiled_with_a_labelled_number_and_its_errors_are_reasons(checker):
    kernel = checker.kernel("host.py", FACTORY.format(default=1, call=""))
    assert (kernel.binary.resources.shared, kernel.signature_source) == (128, "assumed")
    assert "`tile` is 32" in kernel.notes[0]
    report = checker.report("host.py", FACTORY.format(default='"nothing"', call=""))
    assert not errors(report)
    assert report.kernels[0].reason.startswith("if `tile` is 32, it does not compile")


def test_a_recording_fills_in_what_cannot_be_read(checker):
    source = 'extern "C" __global__ void k(float* a) {\n'
    source += "        __shared__ float s[100]; s[threadIdx.x] = *a; __syncthreads(); *a = s[1] + 1;\n    }"
    launch = {"arguments": [{"dtype": "float32", "shape": [4], "layout": "C"}], "grid": [1], "block": [100]}
    entry = {"kind": "raw", "name": "k", "scope": "make", "line": 3, "source": [source], "launches": [launch]}
    checker.write("kernelsight.launches.json", json.dumps({"version": 1, "files": {"host.py": [entry]}}))
    kernel = checker.kernel("host.py", FACTORY.format(default=1, call=""))
    assert (kernel.binary.resources.shared, kernel.signature_source, kernel.span.text) == (400, "recorded", "k")
    assert kernel.launches[0].block == (100,)


def test_source_that_would_take_a_call_has_a_reason_and_the_call_is_not_made(checker):
    kernel = checker.kernel(
        "host.py",
        f"""
        import cupy, subprocess
        cupy.RawKernel(subprocess.check_output(["touch", "{checker.folder}/ran"]), "k")
        """,
    )
    assert kernel.reason.startswith("its source cannot be read: it would take the call `subprocess.check_output")
    assert not (checker.folder / "ran").exists()
