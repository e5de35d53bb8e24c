#include "app/pipes.hpp"

#include <unistd.h>

#include "app/output.hpp"
#include "core/onnx/onnx.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/pipes.hpp"
#include "core/tensor/storage.hpp"

namespace tjit::app {
namespace {

/// Protocol buffers go no further.
constexpr int64_t kLargestModel = int64_t{2} << 30;

/// Takes `-` or `NAME=-`, and says whether any of the arguments was one.
bool redirect_to_input(std::vector<std::string>& arguments) {
  bool found = false;
  for (std::string& argument : arguments) {
    if (argument != "-" && !argument.ends_with("=-")) continue;
    argument.replace(argument.size() - 1, 1, kStandardInput);
    found = true;
  }
  return found;
}

void take_input(Options& options) {
  bool has_tensors = false;
  for (auto* arguments : {&options.load.inputs, &options.expectations, &options.files})
    has_tensors |= redirect_to_input(*arguments);
  const bool has_graph = options.graph == "-";
  if (!has_graph && !has_tensors) return;

  if (has_graph && has_tensors) fail("standard input can hold the graph or tensors, but not both");
  if (has_tensors && isatty(STDIN_FILENO) != 0) fail("'-' reads tensors from standard input, which is a terminal");
  if (cluster::size() > 1) fail("'-' is standard input, which only one of the ranks has; name a file");
  if (has_graph) options.graph = kStandardInput;
}

void take_output(Options& options) {
  if (options.out != "-") return;
  if (options.command == compile_command || options.command == import_command)
    fail("this command writes a folder, so --out cannot be '-'");
  if (options.save_every > 0) fail("--save-every replaces its checkpoint, so --out cannot be '-'");
  if (isatty(STDOUT_FILENO) != 0) fail("--out - writes a binary file to standard output, which is a terminal");
  options.out = kStandardOutput;
  divert_printing();
}

}  // namespace

Options with_standard_streams(Options options) {
  take_output(options);
  take_input(options);
  return options;
}

bool is_onnx_model(const std::string& graph) {
  // A model starts with the tag of its version, which is a control character that TOML forbids.
  return spool(graph, kLargestModel) ? open_bytes(graph)->text(0, 1) == "\x08" : onnx::is_model_path(graph);
}

}  // namespace tjit::app
