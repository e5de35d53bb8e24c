#pragma once

#include <memory>

#include "backends/cuda/context.hpp"

namespace tjit::cuda {

/// A non-blocking stream, whose recordings are CUDA graphs.
std::unique_ptr<driver::Queue> create_queue(Context& context, bool urgent);

}  // namespace tjit::cuda
