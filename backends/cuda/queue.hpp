#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/context.hpp"

namespace tjit::cuda {

struct Code : driver::Code {
  struct Kernel {
    const plan::Kernel* launch_shape;
    CUfunction function;
  };
  std::vector<Owned<CUmodule>> modules;
  std::vector<Kernel> kernels;  ///< In the plan's order.
};

/// A non-blocking stream, whose recordings are CUDA graphs.
std::unique_ptr<driver::Queue> create_queue(Context& context, bool urgent);

}  // namespace tjit::cuda
