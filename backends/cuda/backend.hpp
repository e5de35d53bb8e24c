#pragma once

#include <memory>

#include "core/pipeline/backend.hpp"

namespace tjit {

/// NVIDIA GPUs. It exists even if tjit was built without the CUDA toolkit, and then says so whenever it is used.
std::unique_ptr<Backend> make_cuda_backend();

}  // namespace tjit
