#pragma once

#include "app/options.hpp"

namespace tjit::app {

/// Makes `-` mean standard input where a file is read, and standard output as `--out`. Standard input is read to its
/// end here, so that it can then be opened as often as any file.
Options with_standard_streams(Options options);

/// Whether GRAPH is an ONNX model: by its name, or on standard input by its first byte.
bool is_onnx_model(const std::string& graph);

}  // namespace tjit::app
