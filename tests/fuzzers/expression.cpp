// One expression, which may use the operands of the library's tests. No mutation is spent on the TOML around it.

#include "core/frontend/load.hpp"
#include "tests/fuzzers/fuzz.hpp"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string kOperands = tjit::read_file(TJIT_SOURCE_DIR "/tests/library/cases/operands.toml");
  const std::string graph = fmt::format("{}[outputs]\ny = '''{}\n'''\n", kOperands, tjit::text_of(data, size));
  return tjit::parse_as_file(graph, [](const std::string& path) { tjit::load_graph(path, {}); });
}
