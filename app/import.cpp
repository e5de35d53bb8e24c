#include "app/options.hpp"
#include "app/output.hpp"
#include "core/onnx/onnx.hpp"

namespace tjit::app {

ExitStatus import_command(const Options& options) {
  print_line(onnx::import_model(options.graph, options.out));
  return ExitStatus::Success;
}

}  // namespace tjit::app
