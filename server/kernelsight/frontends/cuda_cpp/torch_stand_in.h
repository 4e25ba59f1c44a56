// Stands in for PyTorch's headers in a slice. The scalar types and accessors give the machine code of PyTorch's own.
// The rest is only declared, so that the compiler can follow host code to the kernels that it instantiates.
#pragma once
#warning kernelsight-stand-in
#define KERNELSIGHT_TORCH
#include <algorithm>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#define C10_HOST_DEVICE __host__ __device__
#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_RESTRICT __restrict
#define C10_ALWAYS_INLINE __attribute__((__always_inline__)) inline
#define C10_LIKELY(test) (__builtin_expect(static_cast<bool>(test), 1))
#define C10_UNLIKELY(test) (__builtin_expect(static_cast<bool>(test), 0))
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__((threads) <= 1024 ? (threads) : 256)
extern "C" __host__ __device__ void __assert_fail(const char*, const char*, unsigned int, const char*) noexcept;
#define CUDA_KERNEL_ASSERT(test) \
    if (C10_UNLIKELY(!(test))) { __assert_fail(#test, __FILE__, static_cast<unsigned int>(__LINE__), __func__); }
#ifdef KERNELSIGHT_TORCH_LOOPS
#define CUDA_KERNEL_LOOP_TYPE(i, n, type) \
    int64_t kernelsight_at = ((int64_t)blockIdx.x) * blockDim.x + threadIdx.x; \
    for (type i = kernelsight_at; kernelsight_at < (n); kernelsight_at += blockDim.x * gridDim.x, i = kernelsight_at)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
#endif

// Scalars

namespace c10 {
struct alignas(2) Half {
    unsigned short x;
    Half() = default;
    C10_HOST_DEVICE Half(float value) : x(__half_as_short(__float2half(value))) {}
    C10_HOST_DEVICE Half(const __half& value) { x = *reinterpret_cast<const unsigned short*>(&value); }
    C10_HOST_DEVICE operator float() const { return __half2float(*reinterpret_cast<const __half*>(&x)); }
    C10_HOST_DEVICE operator __half() const { return *reinterpret_cast<const __half*>(&x); }
};
inline C10_HOST_DEVICE Half operator-(const Half& a) { return __hneg(a); }
inline __device__ Half __ldg(const Half* at) { return ::__ldg(reinterpret_cast<const __half*>(at)); }

struct alignas(2) BFloat16 {
    unsigned short x;
    BFloat16() = default;
#if __CUDA_ARCH__ >= 800
    C10_HOST_DEVICE BFloat16(float value) : x(__bfloat16_as_ushort(__float2bfloat16(value))) {}
#else
    C10_HOST_DEVICE BFloat16(float value) {
        unsigned bits;
        memcpy(&bits, &value, 4);
        x = isnan(value) ? 0x7FC0 : (bits + (((bits >> 16) & 1) + 0x7FFF)) >> 16;
    }
#endif
    C10_HOST_DEVICE BFloat16(const __nv_bfloat16& value) { x = *reinterpret_cast<const unsigned short*>(&value); }
    C10_HOST_DEVICE operator float() const { return __bfloat162float(*reinterpret_cast<const __nv_bfloat16*>(&x)); }
    explicit C10_HOST_DEVICE operator __nv_bfloat16() const { return *reinterpret_cast<const __nv_bfloat16*>(&x); }
};
inline C10_HOST_DEVICE BFloat16 operator-(const BFloat16& a) { return -static_cast<float>(a); }
inline C10_HOST_DEVICE bool operator<(BFloat16& a, BFloat16& b) { return float(a) < float(b); }
inline C10_HOST_DEVICE bool operator>(BFloat16& a, BFloat16& b) { return float(a) > float(b); }
inline __device__ BFloat16 __ldg(const BFloat16* at) {
#if __CUDA_ARCH__ >= 800
    return ::__ldg(reinterpret_cast<const __nv_bfloat16*>(at));
#else
    return *at;
#endif
}

// Beside an integer, the result is of the narrow type. Beside a float or a double, it is of that.
#define KERNELSIGHT_MIXED(T, op, Other, Result) \
    inline C10_HOST_DEVICE Result operator op(T a, Other b) { return static_cast<Result>(a) op static_cast<Result>(b); } \
    inline C10_HOST_DEVICE Result operator op(Other a, T b) { return static_cast<Result>(a) op static_cast<Result>(b); }
#define KERNELSIGHT_OPERATOR(T, op) \
    inline C10_HOST_DEVICE T operator op(const T& a, const T& b) { return static_cast<float>(a) op static_cast<float>(b); } \
    inline C10_HOST_DEVICE T& operator op##=(T& a, const T& b) { a = a op b; return a; } \
    inline C10_HOST_DEVICE float& operator op##=(float& a, const T& b) { return a op##= static_cast<float>(b); } \
    KERNELSIGHT_MIXED(T, op, float, float) KERNELSIGHT_MIXED(T, op, double, double) \
    KERNELSIGHT_MIXED(T, op, int, T) KERNELSIGHT_MIXED(T, op, int64_t, T)
#define KERNELSIGHT_ARITHMETIC(T) \
    KERNELSIGHT_OPERATOR(T, +) KERNELSIGHT_OPERATOR(T, -) KERNELSIGHT_OPERATOR(T, *) KERNELSIGHT_OPERATOR(T, /)
KERNELSIGHT_ARITHMETIC(Half)
KERNELSIGHT_ARITHMETIC(BFloat16)

template <class T> constexpr T kernelsight_from_bits(unsigned short bits) { return __builtin_bit_cast(T, bits); }
}

#define KERNELSIGHT_LIMITS(T, least, most, step, endless, nan) \
    template <> struct numeric_limits<T> { \
        static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true; \
        static constexpr T min() { return c10::kernelsight_from_bits<T>(least); } \
        static constexpr T max() { return c10::kernelsight_from_bits<T>(most); } \
        static constexpr T lowest() { return c10::kernelsight_from_bits<T>(most | 0x8000); } \
        static constexpr T epsilon() { return c10::kernelsight_from_bits<T>(step); } \
        static constexpr T infinity() { return c10::kernelsight_from_bits<T>(endless); } \
        static constexpr T quiet_NaN() { return c10::kernelsight_from_bits<T>(nan); } \
    };
namespace std {
KERNELSIGHT_LIMITS(c10::Half, 0x0400, 0x7BFF, 0x1400, 0x7C00, 0x7E00)
KERNELSIGHT_LIMITS(c10::BFloat16, 0x0080, 0x7F7F, 0x3C00, 0x7F80, 0x7FC0)
}

namespace at {
using namespace c10;
template <class T> struct kernelsight_widened { using type = T; };
template <> struct kernelsight_widened<Half> { using type = float; };
template <> struct kernelsight_widened<BFloat16> { using type = float; };
template <class T> using opmath_type = typename kernelsight_widened<T>::type;
template <class T, bool OnGpu> struct kernelsight_sum {
    static_assert(OnGpu, "c10::acc_type is declared only for the GPU");
    static constexpr bool counts = std::is_integral<T>::value && !std::is_same<T, bool>::value;
    using type = std::conditional_t<counts, int64_t, std::conditional_t<std::is_same<T, __half>::value, float, opmath_type<T>>>;
};
template <class T, bool OnGpu> using acc_type = typename kernelsight_sum<T, OnGpu>::type;

// Accessors

template <class T> struct DefaultPtrTraits { typedef T* PtrType; };
template <class T> struct RestrictPtrTraits { typedef T* __restrict__ PtrType; };

#define KERNELSIGHT_ACCESSOR \
    typedef typename Traits<T>::PtrType PtrType; \
    C10_HOST_DEVICE Index size(Index i) const { return sizes_[i]; } \
    C10_HOST_DEVICE Index stride(Index i) const { return strides_[i]; } \
    C10_HOST_DEVICE PtrType data() const { return data_; } \
    C10_HOST_DEVICE decltype(auto) operator[](Index i) const { \
        if constexpr (N == 1) return (data_[strides_[0] * i]); \
        else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * i, sizes_ + 1, strides_ + 1}; \
    } \
    PtrType data_;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
    KERNELSIGHT_ACCESSOR
    const Index *sizes_, *strides_;
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
    KERNELSIGHT_ACCESSOR
    Index sizes_[N], strides_[N];
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;
}

#ifdef KERNELSIGHT_TORCH_ATOMICS
inline __device__ float gpuAtomicAdd(float* to, float value) { return atomicAdd(to, value); }
inline __device__ double gpuAtomicAdd(double* to, double value) { return atomicAdd(to, value); }
inline __device__ int32_t gpuAtomicAdd(int32_t* to, int32_t value) { return atomicAdd(to, value); }
inline __device__ void gpuAtomicAdd(int64_t* to, int64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(to), static_cast<unsigned long long>(value));
}
inline __device__ void atomicAdd(int64_t* to, int64_t value) { gpuAtomicAdd(to, value); }
#if __CUDA_ARCH__ >= 700
inline __device__ c10::Half gpuAtomicAdd(c10::Half* to, c10::Half value) {
    return atomicAdd(reinterpret_cast<__half*>(to), value);
}
inline __device__ c10::Half atomicAdd(c10::Half* to, c10::Half value) { return gpuAtomicAdd(to, value); }
#endif
#if __CUDA_ARCH__ >= 800
inline __device__ c10::BFloat16 gpuAtomicAdd(c10::BFloat16* to, c10::BFloat16 value) {
    return atomicAdd(reinterpret_cast<__nv_bfloat16*>(to), *reinterpret_cast<__nv_bfloat16*>(&value));
}
inline __device__ c10::BFloat16 atomicAdd(c10::BFloat16* to, c10::BFloat16 value) { return gpuAtomicAdd(to, value); }
#endif
template <class T> __device__ void gpuAtomicAddNoReturn(T* to, std::common_type_t<T> value) { gpuAtomicAdd(to, value); }
#endif

// Host code

namespace c10 {
using std::nullopt;
using std::optional;
enum class ScalarType : int8_t {
    Byte, Char, Short, Int, Long, Half, Float, Double, Bool = 11, BFloat16 = 15, Float8_e5m2 = 23, Float8_e4m3fn
};
constexpr ScalarType kByte = ScalarType::Byte, kChar = ScalarType::Char, kShort = ScalarType::Short,
    kInt = ScalarType::Int, kLong = ScalarType::Long, kHalf = ScalarType::Half, kFloat = ScalarType::Float,
    kDouble = ScalarType::Double, kBool = ScalarType::Bool, kBFloat16 = ScalarType::BFloat16,
    kFloat8_e5m2 = ScalarType::Float8_e5m2, kFloat8_e4m3fn = ScalarType::Float8_e4m3fn;
enum DeviceType { kCPU, kCUDA };
struct Device {
    template <class... A> Device(A...);
    int index() const;
    bool is_cuda() const;
    DeviceType type() const;
    bool operator==(Device) const;
};
struct IntArrayRef {
    template <class... A> IntArrayRef(A...);
    int64_t operator[](size_t) const;
    size_t size() const;
};
struct TensorOptions {
    TensorOptions();
    TensorOptions(ScalarType);
    TensorOptions(DeviceType);
    TensorOptions(Device);
    ScalarType dtype() const;
    TensorOptions dtype(ScalarType) const;
    template <class A, class... B> TensorOptions device(A, B...) const;
    bool is_cuda() const;
};
std::ostream& operator<<(std::ostream&, const TensorOptions&);
namespace cuda {
struct CUDAStream {
    operator cudaStream_t() const;
    cudaStream_t stream() const;
};
CUDAStream getCurrentCUDAStream(int = -1);
struct CUDAGuard { template <class... A> CUDAGuard(A...); };
using OptionalCUDAGuard = CUDAGuard;
}
template <ScalarType> struct kernelsight_scalar;
#define KERNELSIGHT_SCALAR(name, T) template <> struct kernelsight_scalar<ScalarType::name> { using type = T; };
KERNELSIGHT_SCALAR(Byte, uint8_t) KERNELSIGHT_SCALAR(Char, int8_t) KERNELSIGHT_SCALAR(Short, int16_t)
KERNELSIGHT_SCALAR(Int, int) KERNELSIGHT_SCALAR(Long, int64_t) KERNELSIGHT_SCALAR(Half, Half)
KERNELSIGHT_SCALAR(Float, float) KERNELSIGHT_SCALAR(Double, double) KERNELSIGHT_SCALAR(Bool, bool)
KERNELSIGHT_SCALAR(BFloat16, BFloat16)
}

namespace at {
namespace cuda {
using namespace c10::cuda;
cudaDeviceProp* getCurrentDeviceProperties();
}
struct Tensor {
    int64_t size(int64_t) const, stride(int64_t) const, numel() const, dim() const, ndimension() const;
    int64_t element_size() const, get_device() const;
    IntArrayRef sizes() const, strides() const;
    bool is_cuda() const, is_contiguous() const, defined() const;
    ScalarType scalar_type() const, dtype() const;
    TensorOptions options() const, type() const;
    Device device() const;
    void *data_ptr() const, *mutable_data_ptr() const;
    const void* const_data_ptr() const;
    template <class T> T* data() const;
    template <class T> T* data_ptr() const;
    template <class T> T* mutable_data_ptr() const;
    template <class T> const T* const_data_ptr() const;
    template <class T> T item() const;
    template <class T, size_t N> TensorAccessor<T, N> accessor() const;
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
    GenericPackedTensorAccessor<T, N, Traits, Index> packed_accessor() const;
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    PackedTensorAccessor32<T, N, Traits> packed_accessor32() const;
    template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
    PackedTensorAccessor64<T, N, Traits> packed_accessor64() const;
    Tensor contiguous() const, clone() const, zero_() const, view(IntArrayRef) const, reshape(IntArrayRef) const;
    template <class... A> Tensor to(A...) const;
};
Device device_of(const Tensor&);
Tensor empty(IntArrayRef, TensorOptions = {}), zeros(IntArrayRef, TensorOptions = {});
Tensor empty_like(const Tensor&, TensorOptions = {}), zeros_like(const Tensor&, TensorOptions = {});
}

namespace torch {
using namespace at;
using Dtype = ScalarType;
constexpr ScalarType kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong, kFloat16 = kHalf,
    kFloat32 = kFloat, kFloat64 = kDouble;
}

#define TORCH_CHECK(...) ((void)0)
#define TORCH_INTERNAL_ASSERT(...) ((void)0)
#define AT_ASSERT(...) ((void)0)
#define AT_ASSERTM(...) ((void)0)
#define AT_ERROR(...) ((void)0)
#define AT_CUDA_CHECK(call) ((void)(call))
#define C10_CUDA_CHECK(call) ((void)(call))
#define C10_CUDA_KERNEL_LAUNCH_CHECK() ((void)0)

#define KERNELSIGHT_CASE(alias, kind, ...) \
    if (c10::Device().index()) { using alias = typename c10::kernelsight_scalar<kind>::type; return __VA_ARGS__(); }
#define AT_DISPATCH_SWITCH(type, name, ...) [&] { __VA_ARGS__ throw 0; }()
#define AT_DISPATCH_CASE(kind, ...) KERNELSIGHT_CASE(scalar_t, kind, __VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_TYPES(...) \
    AT_DISPATCH_CASE(c10::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND_HALF(...) \
    AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE(c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) \
    AT_DISPATCH_CASE(c10::kHalf, __VA_ARGS__) AT_DISPATCH_CASE(c10::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...) \
    AT_DISPATCH_CASE(c10::kByte, __VA_ARGS__) AT_DISPATCH_CASE(c10::kChar, __VA_ARGS__) \
    AT_DISPATCH_CASE(c10::kShort, __VA_ARGS__) AT_DISPATCH_CASE(c10::kInt, __VA_ARGS__) \
    AT_DISPATCH_CASE(c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
    AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)
#define AT_DISPATCH_CASE_INDEX_TYPES(...) \
    KERNELSIGHT_CASE(index_t, c10::kInt, __VA_ARGS__) KERNELSIGHT_CASE(index_t, c10::kLong, __VA_ARGS__)

#define KERNELSIGHT_DISPATCH(cases, type, name, ...) AT_DISPATCH_SWITCH(type, name, cases(__VA_ARGS__))
#define KERNELSIGHT_DISPATCH_1(cases, a, type, name, ...) \
    AT_DISPATCH_SWITCH(type, name, cases(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__))
#define KERNELSIGHT_DISPATCH_2(cases, a, b, type, name, ...) \
    AT_DISPATCH_SWITCH(type, name, cases(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__) AT_DISPATCH_CASE(b, __VA_ARGS__))
#define KERNELSIGHT_DISPATCH_3(cases, a, b, c, type, name, ...) \
    AT_DISPATCH_SWITCH(type, name, cases(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__) \
                       AT_DISPATCH_CASE(b, __VA_ARGS__) AT_DISPATCH_CASE(c, __VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES(...) KERNELSIGHT_DISPATCH(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) KERNELSIGHT_DISPATCH_1(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) KERNELSIGHT_DISPATCH_2(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) KERNELSIGHT_DISPATCH_3(AT_DISPATCH_CASE_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) KERNELSIGHT_DISPATCH(AT_DISPATCH_CASE_FLOATING_TYPES_AND_HALF, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) KERNELSIGHT_DISPATCH(AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) KERNELSIGHT_DISPATCH(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) KERNELSIGHT_DISPATCH_1(AT_DISPATCH_CASE_INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) KERNELSIGHT_DISPATCH(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) KERNELSIGHT_DISPATCH_1(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) KERNELSIGHT_DISPATCH_2(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) KERNELSIGHT_DISPATCH_3(AT_DISPATCH_CASE_ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INDEX_TYPES(...) KERNELSIGHT_DISPATCH(AT_DISPATCH_CASE_INDEX_TYPES, __VA_ARGS__)
