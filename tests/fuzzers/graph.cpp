// Graph files: TOML, expressions, and the library's checks of its arguments.

#include "core/frontend/load.hpp"
#include "tests/fuzzers/fuzz.hpp"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return tjit::parse_as_file(tjit::text_of(data, size),
                             [](const std::string& path) { tjit::load_graph(path, {.check_only = true}); });
}
