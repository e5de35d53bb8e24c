#include "backends/cpu/architectures.hpp"

#include <array>

#include "backends/cpu/machine.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace tjit::cpu {
namespace {

struct Architecture {
  std::string_view name;
  int vector_bytes;
  int vector_registers;
  bool has_fma;
  /// Named features, since an old compiler's -march=native mistakes a new processor.
  std::string_view flags;
  bool has_bf16_dot = false;
};

constexpr std::string_view kAvx512Flags = "-mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c -mbmi2";
constexpr std::array<Architecture, 5> kArchitectures{{
    {"avx512bf16", 64, 32, true, kAvx512Flags, true},
    {"avx512", 64, 32, true, kAvx512Flags},
    {"avx2", 32, 16, true, "-mavx2 -mfma -mf16c"},
    {"sse2", 16, 16, false, "-msse2"},
    {"neon", 16, 32, true, "-march=armv8-a"},
}};

const Architecture& architecture_named(std::string_view name) {
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture;
  }
  fail("no CPU architecture is named '{}'; the choices are {}", name, listing(architecture_names()));
}

}  // namespace

std::vector<std::string> architecture_names() {
  std::vector<std::string> names;
  for (const Architecture& architecture : kArchitectures) names.emplace_back(architecture.name);
  return names;
}

std::vector<std::string> host_architectures() {
#if defined(__x86_64__)
  // Every processor with the first two also has F16C.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("bmi2");
  if (has_avx2 && has_avx512 && __builtin_cpu_supports("avx512bf16")) return {"avx512bf16", "avx512", "avx2", "sse2"};
  if (has_avx2 && has_avx512) return {"avx512", "avx2", "sse2"};
  if (has_avx2) return {"avx2", "sse2"};
  return {"sse2"};
#elif defined(__aarch64__)
  return {"neon"};
#else
#error "tjit runs on x86-64 and AArch64"
#endif
}

Target target_for(std::string_view architecture) {
  const Architecture& chosen = architecture_named(architecture);
  Target target{.name = std::string(chosen.name),
                .vector_bytes = chosen.vector_bytes,
                .vector_registers = chosen.vector_registers,
                .has_fma = chosen.has_fma,
                .has_bf16_dot = chosen.has_bf16_dot};
  if (const int64_t cache_bytes = core_cache_bytes(); cache_bytes > 0) target.cache_bytes = cache_bytes;
  return target;
}

std::string_view compiler_flags_for(const Target& target) { return architecture_named(target.name).flags; }

}  // namespace tjit::cpu
