"""With a header missing, the compiler still gives the instantiations that the host code asks for."""

import pytest

from kernelsight.engine.report import Stage
from kernelsight.frontends.cuda_cpp import torch_headers


def compiled(checker, text, **settings):
    return checker.report("main.cu", text, until=Stage.COMPILED, **settings)


def counted(report):
    return sorted(k.signature.partition("(")[0] or k.name for k in report.kernels if k.binary)


def test_instantiations_come_through_wrappers_pointers_and_host_code_that_needs_the_header(checker):
    report = compiled(
        checker,
        """
        #include <imaging/image.hpp>
        struct Session { imgHandle handle; cudaStream_t stream; void open() { imgOpen(&handle); } };
        template <class T, int N> __global__ void blur(T* a) { a[threadIdx.x] += a[N]; }
        template <int N> __global__ void edge(float* a) { a[threadIdx.x] -= a[N]; }
        template <class F> __global__ void each(float* a, F f) { a[threadIdx.x] = f(a[0]); }
        template <class K, class... A> void start(Session& session, K kernel, A... given) {
            cudaLaunchConfig_t config = {};
            config.stream = session.stream;
            cudaLaunchKernelEx(&config, kernel, given...);
        }
        template <int N, class T> void blurred(Session& session, T* a) {
            if constexpr (N > 4) start(session, blur<T, N / 2>, a); else start(session, blur<T, N>, a);
        }
        #define EDGE(n) edge<(n)><<<1, 32>>>(picture.row(0));
        #define BY_WIDTH(w) switch (w) { case 1: EDGE(1) break; default: EDGE(2) }
        img::Status filter(Session& session, img::Image& picture, float* a) {
            const int width = picture.width();
            if (!img::valid(picture)) return img::Status::Bad;
            blurred<16>(session, reinterpret_cast<double*>(picture.bytes()));
            blurred<3>(session, a);
            void (*chosen)(float*) = width ? edge<7> : edge<9>;
            chosen<<<1, 32>>>(a);
            BY_WIDTH(width);
            each<<<1, 32>>>(a, [] __device__(float v) { return v + 1; });
            return img::Status::Good;
        }
        """,
    )
    assert not report.findings
    names = [name for name in counted(report) if not name.startswith("each<")]
    assert names == ["blur<double, 8>", "blur<float, 3>", "edge<1>", "edge<2>", "edge<7>", "edge<9>"]
    assert all(kernel.binary for kernel in report.kernels)
    assert not any("may be missing" in note for kernel in report.kernels for note in kernel.notes)


def test_a_macro_that_defines_a_launcher_and_pastes_its_kernels_name(checker):
    report = compiled(
        checker,
        """
        #include <frames/frame.h>
        template <int N> __global__ void sum_small(float* a) { a[0] += a[N]; }
        #define BIND(size, n) void run_##size(frames::Frame f) { sum_##size<n><<<1, n>>>(f.data()); }
        BIND(small, 64)
        int version() { return 1; }
        """,
    )
    assert counted(report) == ["sum_small<64>"]


def test_what_needs_the_header_on_the_device_has_one_reason_and_no_made_up_counts(checker):
    report = compiled(
        checker,
        """
        #include <rays/rays.hpp>
        struct Scene { rays::Light light; float gain; };
        __device__ rays::Colour mix(const rays::Colour* c) { rays::Colour r = c[0]; if (r.x) { r = c[1]; } return r; }
        RAYS_INLINE __device__ float dim(float v) { return v / 2; }
        __global__ void shade(float* a) { a[0] = mix(nullptr).x; }
        __global__ void RAYS_BOUNDS(128) bounded(float* a) { a[0] = 1; }
        template <class S> __global__ void lit(S scene, float* a) { a[0] = scene.gain; }
        template <class F> __global__ void apply(F f, float* a) { a[0] = f(); }
        __global__ void plain(float* a) { a[0] = 2; }
        void draw(Scene scene, float* a) {
            lit<<<1, 1>>>(scene, a);
            apply<<<1, 1>>>([] __device__() { float v = 1; v += rays::noise(); return v; }, a);
        }
        """,
    )
    assert not report.findings
    assert counted(report) == ["plain"]
    assert "`rays` from `rays/rays.hpp`" in report.kernels[0].reason


def test_a_syntax_error_of_the_users_own_still_shows(checker):
    report = compiled(checker, "#include <rays/rays.hpp>\n__global__ void k(float* a) { a[0] = 1 a[1] = 2; }\n")
    assert [each.rule for each in report.findings] == ["compile-error"]


TORCH = """
#include <torch/extension.h>
#include <ATen/AccumulateType.h>
#include <ATen/cuda/Atomic.cuh>
template <class T> __global__ void rows(torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> a, T* total) {
    at::acc_type<T, true> sum = 0;
    T most = std::numeric_limits<T>::lowest();
    for (int j = 0; j < a.size(1); j++) { sum += a[threadIdx.x][j]; if (a[0][j] > most) most = a[0][j]; }
    gpuAtomicAdd(total, static_cast<T>(sum) * most);
}
__global__ void exotic(c10::quint8* a) { a[0].val_ = 1; }
void run(torch::Tensor x) {
    auto y = torch::cumsum(x, 0);
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "rows", [&] {
        rows<<<1, 32>>>(y.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(), x.data_ptr<scalar_t>());
    });
}
"""


def test_torchs_types_are_stand_ins_that_say_so(checker):
    report = compiled(checker, TORCH)
    assert not report.findings
    assert counted(report) == ["rows<c10::BFloat16>", "rows<c10::Half>", "rows<double>", "rows<float>"]
    assert all(torch_headers.NOTE in kernel.notes for kernel in report.kernels if kernel.binary)
    assert "`c10` from `torch/extension.h`" in report.kernels[-1].reason


def test_the_environments_torch_gives_what_the_stand_ins_lack(checker, monkeypatch):
    include = "env/lib/python3.12/site-packages/torch/include"
    checker.write(f"{include}/c10/util/Half.h", "namespace c10 { struct quint8 { unsigned char val_; }; }\n")
    checker.write(f"{include}/ATen/ATen.h", "#include <c10/util/Half.h>\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(checker.folder / "env"))
    checker.write("env/pyvenv.cfg", "")
    (kernel,) = compiled(
        checker, "#include <ATen/ATen.h>\n__global__ void k(c10::quint8* a) { a->val_ = 1; }\n"
    ).kernels
    assert kernel.binary and f"PyTorch's headers are those in {checker.folder / include}." in kernel.notes


@pytest.mark.parametrize("body", ["a[N] = 1;", "a[N] = a->missing;"])
def test_an_unused_template_gets_its_default_arguments_and_no_error(checker, body):
    report = compiled(
        checker,
        f"""
        template <int N = 4> __global__ void sound(float* a) {{ a[N] = 2; }}
        template <int N = 8, class T = float> __global__ void other(T* a) {{ {body} }}
        """,
    )
    assert not report.findings
    assert counted(report) == (["sound<4>"] if "missing" in body else ["other<8, float>", "sound<4>"])
    assert report.kernels[0].signature_source == "assumed"


def test_a_header_that_nothing_includes_may_lean_on_an_includer_but_a_typo_is_an_error(checker):
    text = "__global__ void a(real* x) { *x = 1; }\n__global__ void b(uint8_t* x) { *x = 1; }\n"
    report = checker.report("loose.cuh", text, until=Stage.COMPILED)
    assert not report.findings and counted(report) == ["b"]
    assert "`real` from the file that would include it" in report.kernels[0].reason
    report = checker.report("loose.cuh", "__global__ void a(float* x) { *x = sqrtff(2); }\n", until=Stage.COMPILED)
    assert [each.span.text for each in report.findings] == ["sqrtff"]


def test_a_host_class_that_a_hundred_functions_take_costs_no_kernel_its_counts(checker):
    users = "".join(
        f"void step{at}(Context& context, float* out);\nconstexpr int after{at} = 0;\n" for at in range(100)
    )
    report = compiled(
        checker,
        "#include <solver.h>\nstruct Context { solverHandle handle; };\n"
        "typedef void (*Step)(Context& context, float* out);\n"
        f"{users}template <int N> __global__ void k(float* out) {{ out[N] = 1; }}\n"
        "void run(Context& context, float* out) { k<3><<<1, 1>>>(out); }\n",
    )
    assert counted(report) == ["k<3>"] and not report.findings
