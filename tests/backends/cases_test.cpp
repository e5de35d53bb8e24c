// One list of cases, the graph files in cases/, on every backend.

#include <algorithm>

#include "backends/cuda/backend.hpp"
#include "core/pipeline/build.hpp"
#include "core/support/environment.hpp"
#include "tests/backends/trial.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

/// $TJIT_CASES names another graph file to try in their place.
std::vector<std::string> case_files() {
  if (std::string chosen = environment_variable("TJIT_CASES"); !chosen.empty()) return {chosen};
  const std::string folder = environment_variable("TJIT_SOURCE_DIR", TJIT_SOURCE_DIR) + "/tests/backends/cases";
  std::vector<std::string> paths = list_folder(folder);
  for (std::string& path : paths) path = join_path(folder, path);
  return paths;
}

/// Gives each output a routine of its own, so that no case is fused with another.
Program cases_in(const std::string& path) {
  Program program = load_graph(path, {}).program;
  const Routine whole = program.routines.at(0);
  if (!whole.updates.empty()) return program;
  program.routines.clear();
  for (const Routine::Output& output : whole.outputs) program.routines.push_back({output.name, {output}});
  return program;
}

TEST_CASE("every case agrees with the reference interpreter on every backend") {
  const std::string path = GENERATE(from_range(case_files()));
  const Trial trial(cases_in(path));
  CAPTURE(path);
  CHECK(trial.checked_share() > 0.9);
  for (const Variant& variant : variants()) {
    const std::string faults = trial.faults(variant);
    INFO(variant.name << "\n" << faults);
    CHECK(faults.size() == 0);  // NOLINT(readability-container-size-empty): Catch2 would print the text again
  }
}

#ifdef TJIT_HAS_CUDA
TEST_CASE("no case spills registers on an H100") {
  const auto on_gpu = std::ranges::find(variants(), &make_cuda_backend, &Variant::make_backend);
  REQUIRE(on_gpu != variants().end());
  const auto backend = make_cuda_backend();
  const Target target = backend->target("sm_90");
  const auto nvrtc = backend->toolchain(target);

  const Trial trial(cases_in(GENERATE(from_range(case_files()))));
  StageTimes times;
  const plan::Plan plan =
      build(trial.program(), target, *nvrtc, on_gpu->options.generate, on_gpu->options.cache, times).plan;
  size_t kernels = 0;
  for (const plan::Module& module : plan.modules) {
    for (const KernelUsage& usage : nvrtc->usage(module.binary)) {
      CAPTURE(usage.kernel, usage.registers);
      CHECK(usage.spilled_bytes == 0);
      ++kernels;
    }
  }
  CHECK(kernels == plan.kernels.size());
}
#endif

TEST_CASE("the comparison allows what the numerics allow, and no more") {
  const auto [expression, allowed, refused] = GENERATE(table<std::string, double, double>({
      {"x[0] + x[1]", 0.75, 0.7500001},
      {"sum(x[:2])", 0.75, 0.7500001},
      {"x[2] * x[2] - 0.01", 3e-10, 1e-8},
      {"sum(x)", 0.850001, 0.8501},
      {"sum(x) + max(relu(x - 0.25))", 1.100001, 1.1001},
      {"exp(x[0])", 1.648722, 1.648724},
      {"floor(exp(x[0] * 0))", 0, 3},
      {"floor(exp(x[0]))", 1, 0},
      {"-(x[0] - x[0])", -0.0, 0.0},
      {"maximum(-x[0], 0)", -0.0, 1e-40},
  }));
  const Scratch scratch;
  const std::string text = "[inputs]\nx = { init = 'array([0.5, 0.25, 0.1])' }\n[outputs]\ny = '" + expression + "'";
  const Trial trial(load_graph(scratch.write("graph.toml", text), {}).program);
  const Program& program = trial.program();
  const Expectation expected = expect_nodes(program.graph, {&program.routines[0].outputs[0].node, 1}, [&](int id) {
    return Expectation::exactly(program.variables[id].load());
  })[0];

  const auto fault_of = [&](double value) {
    HostTensor tensor({DType::F32, {}});
    tensor.set(0, Scalar::from_double(DType::F32, value));
    return fault_in(tensor, expected);
  };
  CAPTURE(expression);
  CHECK_THAT(fault_of(allowed), !ContainsSubstring("wrong"));
  CHECK_THAT(fault_of(refused), ContainsSubstring("wrong"));
}

}  // namespace
}  // namespace tjit
