// ONNX models, and the graph files that they are translated to.

#include "core/frontend/load.hpp"
#include "core/onnx/onnx.hpp"
#include "tests/fuzzers/fuzz.hpp"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return tjit::parse_as_file(tjit::text_of(data, size), [](const std::string& path) {
    tjit::load_graph(tjit::onnx::read_model(path), {.check_only = true});
  });
}
