#pragma once

// CUDA C++'s built-in names, for a kernel that is compiled for the host. Whatever is missing here fails to compile.

#include "kernel_abi.hpp"

static const standin::Gpu* gpu;

#define memcpy __builtin_memcpy
#define __device__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (gpu->thread)
#define blockIdx (gpu->block)
#define blockDim (gpu->threads)
#define gridDim (gpu->blocks)
#define __syncthreads() gpu->barrier(__LINE__)
#define __cvta_generic_to_shared(pointer) (static_cast<const char*>(pointer) - gpu->shared)
#define __shfl_xor_sync(mask, value, bits) standin::shuffle(__LINE__, mask, value, (threadIdx.x ^ (bits)) % 32)

#define STANDIN_KERNEL(max_threads, name, parameters)                                      \
  static void name##_body parameters;                                                      \
  extern "C" const standin::Entry name = standin::Kernel<name##_body>::entry(max_threads); \
  static void name##_body parameters

namespace standin {

template <class To, class From>
To bits_as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class Value>
Value shuffle(int line, unsigned mask, Value value, unsigned source) {
  if ((mask >> source & 1U) == 0) __builtin_trap();
  return bits_as<Value>(gpu->meet(line, mask, bits_as<Posting>(value))[source]);
}

template <class Type>
constexpr bool kIsPointer = false;
template <class Type>
constexpr bool kIsPointer<Type*> = true;

template <auto body>
struct Kernel;

template <class... Parameters, void (*body)(Parameters...)>
struct Kernel<body> {
  static_assert(((sizeof(Parameters) == sizeof(Word)) && ...), "every argument of a kernel takes 64 bits");
  static constexpr bool kPointers[] = {kIsPointer<Parameters>..., false};

  explicit Kernel(Parameters... arguments) { body(arguments...); }

  static void run_thread(const Gpu& running, const Word* words) {
    gpu = &running;
    Kernel{bits_as<Parameters>(*words++)...};  // Braces evaluate from left to right.
  }
  static constexpr Entry entry(int max_threads) { return {max_threads, sizeof...(Parameters), kPointers, run_thread}; }
};

}  // namespace standin

extern "C" inline void cudaGraphSetConditional(standin::Word handle, unsigned value) {
  *reinterpret_cast<unsigned*>(handle) = value;
}

#define STANDIN_UNARY(name)      \
  float name##f(float) noexcept; \
  double name(double) noexcept;
#define STANDIN_BINARY(name)            \
  float name##f(float, float) noexcept; \
  double name(double, double) noexcept;
extern "C" {
// clang-format off
STANDIN_UNARY(fabs) STANDIN_UNARY(floor) STANDIN_UNARY(ceil) STANDIN_UNARY(trunc) STANDIN_UNARY(rint)
STANDIN_UNARY(sqrt) STANDIN_UNARY(exp) STANDIN_UNARY(exp2) STANDIN_UNARY(expm1) STANDIN_UNARY(erf)
STANDIN_UNARY(log) STANDIN_UNARY(log2) STANDIN_UNARY(log10) STANDIN_UNARY(log1p)
STANDIN_UNARY(sin) STANDIN_UNARY(cos) STANDIN_UNARY(tan) STANDIN_UNARY(asin) STANDIN_UNARY(acos) STANDIN_UNARY(atan)
STANDIN_UNARY(sinh) STANDIN_UNARY(cosh) STANDIN_UNARY(tanh) STANDIN_UNARY(asinh) STANDIN_UNARY(acosh) STANDIN_UNARY(atanh)
STANDIN_BINARY(fmod) STANDIN_BINARY(pow) STANDIN_BINARY(atan2)
    // clang-format on
    float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
}
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return static_cast<float>(rsqrt(x)); }

#include "ptx_twins.hpp"
#include "quad_twins.hpp"
