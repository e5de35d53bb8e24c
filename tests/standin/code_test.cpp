// What can be read off the code for an H100, at sizes that fill it, without running anything.

#include <set>

#include "backends/cuda/backend.hpp"
#include "tests/catch.hpp"
#include "tests/compiler/generated.hpp"

namespace tjit {
namespace {

struct Workload {
  std::string inputs;
  std::string result;
  size_t most_launches;
  /// Over reading each input and writing the result once.
  double most_traffic;
};

Target h100(const std::string& architecture = "sm_90") { return make_cuda_backend()->target(architecture); }

Generated generated(const Workload& workload, const Target& target = h100()) {
  return {fmt::format("inputs = {{ {} }}\n[outputs]\ny = '{}'\n", workload.inputs, workload.result), target};
}

int most_spilled_bytes(const plan::Plan& plan) {
  const auto nvrtc = make_cuda_backend()->toolchain(h100(plan.target));
  int most = 0;
  for (const plan::Module& module : plan.modules) {
    for (const KernelUsage& usage : nvrtc->usage(nvrtc->compile(module.source)))
      most = std::max(most, usage.spilled_bytes);
  }
  return most;
}

double traffic_over_least(const Generated& code) {
  double moved = 0;
  double least = 0;
  for (const plan::Launch& launch : code.step().launches) {
    std::set<int> used;
    for (const plan::Argument& argument : launch.arguments) used.insert(argument.buffer);
    for (const int buffer : used) moved += static_cast<double>(code.plan.buffers[buffer].type.bytes());
  }
  for (const plan::Buffer& buffer : code.plan.buffers)
    least += buffer.role == plan::Buffer::Role::Temporary ? 0 : static_cast<double>(buffer.type.bytes());
  return moved / least;
}

void check_work(const Workload& workload, const Generated& code) {
  CHECK(code.step().launches.size() <= workload.most_launches);
  CHECK(traffic_over_least(code) <= workload.most_traffic);
  CHECK(most_spilled_bytes(code.plan) == 0);
}

TEST_CASE("memory-bound work reads 16 bytes at a time, and little more than it must") {
  const Workload workload = GENERATE(values<Workload>({
      {"x = 'f32[65536, 2048]', b = 'f32[2048]'", "gelu(x + b)", 1, 1},
      {"x = 'bf16[65536, 2048]', z = 'bf16[65536, 2048]'", "silu(x) * z", 1, 1},
      {"x = 'f32[65536, 1024]', z = 'f32[65536, 1024]', g = 'f32[1024]'", "layer_norm(x + z, g, g)", 1, 1},
      {"x = 'f16[32768, 4096]', g = 'f16[4096]'", "rms_norm(x, g)", 1, 1},
      {"x = 'f32[32768, 4096]'", "softmax(x)", 1, 1},
      {"x = 'f32[4096, 32000]'", "softmax(x)", 1, 1},
      {"x = 'f32[16384, 8192]'", "cumsum(x, axis=0)", 1, 1},
      {"x = 'f32[512, 262144]'", "softmax(x)", 3, 1.51},
      {"x = 'f32[8192, 32000]'", "logsumexp(x, axis=1)", 2, 1.01},
      {"x = 'f32[268435456]'", "sum(x * x)", 2, 1.01},
      {"x = 'f32[65536, 2048]'", "sum(x, axis=0)", 2, 1.01},
      {"x = 'f32[16384, 8192]'", "x.T + 1", 1, 1},
      {"x = 'f32[1, 4096]', g = 'f32[4096]', w = 'f32[14336, 4096]', u = 'f32[14336, 4096]'",
       "silu(rms_norm(x, g) @ w.T) * (rms_norm(x, g) @ u.T)", 2, 1.01},
      {"q = 'f32[32, 1, 128]', k = 'f32[32, 8192, 128]', v = 'f32[32, 8192, 128]'", "attention(q, k, v)", 5, 1.05},
  }));
  CAPTURE(workload.inputs, workload.result);
  const Generated code = generated(workload);
  check_work(workload, code);
  const std::string& source = code.plan.modules.at(0).source;
  const auto has = [&](std::string_view text) { return source.find(text) != std::string::npos; };
  CHECK((has("*(const f32x4*)(m") || has("16x8*)(m") || has("start_copy_16")));
}

TEST_CASE("work that is bound by arithmetic stores nothing large between its stages") {
  const Workload workload = GENERATE(values<Workload>({
      {"q = 'bf16[64, 4096, 128]', k = 'bf16[64, 4096, 128]', v = 'bf16[64, 4096, 128]'",
       "attention(q, k, v, causal=True)", 1, 1},
      {"q = 'f32[48, 4096, 64]', k = 'f32[48, 4096, 64]', v = 'f32[48, 4096, 64]'", "attention(q, k, v)", 1, 1},
      {"x = 'f32[128, 64, 56, 56]', w = 'f32[64, 64, 3, 3]', b = 'f32[64]'", "relu(conv(x, w, b, padding=1))", 1, 1},

      {"x = 'f16[4096, 64, 64]', z = 'f16[4096, 64, 64]'", "relu(x @ z)", 1, 1},
      {"x = 'f32[32768, 3]'", "sum(rsqrt(sum(square(x[None] - x[:, None]), axis=2) + 1), axis=1)", 1, 1},
      {"x = 'f32[4000000, 16]', c = 'f32[32, 16]'", "argmin(sum(square(x[:, None] - c), axis=2), axis=1)", 1, 1},
      {"x = 'f32[8192, 8192]'", "pad(x, 1)[2:, 1:-1] + pad(x, 1)[:-2, 1:-1] + pad(x, 1)[1:-1, 2:] - 3 * x", 1, 1},
  }));
  const std::string architecture = GENERATE("sm_90", "sm_90a");
  CAPTURE(workload.inputs, workload.result, architecture);
  check_work(workload, generated(workload, h100(architecture)));
}

TEST_CASE("quads multiply large f32 products, with what follows them, only for sm_90a") {
  const Workload layer{"x = 'f32[16384, 768]', w = 'f32[768, 3072]', b = 'f32[3072]'", "gelu(x @ w + b)", 1, 1};
  const Generated code = generated(layer, h100("sm_90a"));
  check_work(layer, code);
  CHECK_THAT(code.plan.modules.at(0).source, ContainsSubstring("wgmma.mma_async"));
  CHECK(std::holds_alternative<plan::MatmulCall>(generated(layer).step().launches.at(0).call));
}

TEST_CASE("no kernel of the benchmarks spills more than one register") {
  const std::string folder = TJIT_SOURCE_DIR "/graphs/benchmarks";
  for (const std::string& name : list_folder(folder)) {
    if (!name.ends_with(".toml")) continue;
    CAPTURE(name);
    CHECK(most_spilled_bytes(Generated(read_file(join_path(folder, name)), h100()).plan) <= 4);
  }
}

}  // namespace
}  // namespace tjit
