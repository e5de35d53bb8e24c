#pragma once

#include "backends/cuda/backend.hpp"
#include "core/pipeline/execute.hpp"
#include "tests/scratch.hpp"

namespace tjit {

/// The outputs and states of a graph file's text, on the cuda backend.
inline Results run_graph(std::string_view text, const ExecuteOptions& options = {}) {
  const Scratch scratch;
  return execute(load_graph(scratch.write("graph.toml", text), {}).program, *make_cuda_backend(), options);
}

}  // namespace tjit
