#include <cmath>

#include "core/frontend/load.hpp"
#include "core/reference/reference.hpp"
#include "core/tensor/inspect.hpp"
#include "tests/catch.hpp"

namespace tjit {
namespace {

/// The outputs of each routine's last step, one after another.
std::vector<HostTensor> run_shipped(const std::string& name, const LoadOptions& options) {
  const LoadedGraph loaded = load_graph(TJIT_SOURCE_DIR "/graphs/" + name, options);
  Interpreter interpreter(loaded.program, options.replicas);
  std::vector<HostTensor> outputs;
  for (const auto [routine, steps] : loaded.runs) {
    for (const HostTensor& output : interpreter.run(loaded.program.routines[routine], steps)) outputs.push_back(output);
  }
  return outputs;
}

double number(const HostTensor& scalar) { return scalar.at(0).as_double(); }

TEST_CASE("the perceptron reads its ten digits") {
  CHECK(summary_of(run_shipped("mlp.toml", {})[0]) == "[0 1 2 3 4 5 6 7 8 9]");
}

TEST_CASE("the wave spreads and keeps its energy") {
  const auto outputs =
      run_shipped("wave.toml", {.settings = {"n=24"}, .routines = {"measure", "advance:20", "measure"}});
  CHECK(std::abs(number(outputs[2]) / number(outputs[0]) - 1) < 1e-5);
  CHECK(number(outputs[3]) < number(outputs[1]) / 2);
}

TEST_CASE("conjugate gradients stop once they have converged") {
  const auto outputs = run_shipped("conjugate_gradient.toml", {.settings = {"n=8"}});
  CHECK(number(outputs[0]) <= 8 * 8);
  CHECK(number(outputs[1]) <= 1e-8);
}

TEST_CASE("two replicas train the digits network as one does") {
  const auto second_loss = [](int replicas) {
    return number(
        run_shipped("digits.toml", {.settings = {"batch=2"}, .routines = {"train:2"}, .replicas = replicas})[0]);
  };
  CHECK(std::abs(second_loss(2) - second_loss(1)) < 1e-4);
}

}  // namespace
}  // namespace tjit
