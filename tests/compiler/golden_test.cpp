// The IRs and sources of two small graphs, pinned. After a deliberate change, run this with TJIT_REWRITE_GOLDEN=1
// and read the difference.

#include <cstdlib>

#include "tests/catch.hpp"
#include "tests/compiler/generated.hpp"

namespace tjit {
namespace {

void check_golden(const std::string& name, const std::string& actual) {
  const std::string path = TJIT_SOURCE_DIR "/tests/compiler/golden/" + name;
  if (std::getenv("TJIT_REWRITE_GOLDEN") != nullptr) write_file(path, actual);  // NOLINT(concurrency-mt-unsafe)
  INFO(name);
  CHECK(actual == read_file(path));
}

std::string without_prelude(const std::string& source) {
  return source.substr(source.rfind('\n', source.find("kernel0")) + 1);
}

TEST_CASE("a row reduction and a product give the same IRs and sources as ever") {
  const std::string name = GENERATE("centre_rows", "product");
  const std::string graph = read_file(TJIT_SOURCE_DIR "/tests/compiler/golden/" + name + ".toml");
  const Generated cpu(graph, kCpu);
  const Generated gpu(graph, kGpu);
  check_golden(name + ".graph.txt", cpu.stages.at("restructure"));
  check_golden(name + ".tiles.txt", cpu.stages.at("schedule") + "\n" + gpu.stages.at("schedule"));
  check_golden(name + ".c.txt", without_prelude(cpu.stages.at("lower")));
  check_golden(name + ".cuda.txt", without_prelude(gpu.stages.at("lower")));
}

}  // namespace
}  // namespace tjit
