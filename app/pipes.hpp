#pragma once

#include "app/options.hpp"

namespace tjit::app {

/// Makes `-` mean standard input where a file is read, and standard output as `--out`.
Options with_standard_streams(Options options);

/// Whether GRAPH is an ONNX model: by its name, or in a pipe by its first byte. A pipe can then be opened as a file.
bool is_onnx_model(const std::string& graph);

}  // namespace tjit::app
