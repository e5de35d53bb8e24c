#pragma once

#include <memory>

#include "core/pipeline/backend.hpp"

namespace tjit {

/// Runs each kernel at once, on the calling thread.
std::unique_ptr<Backend> make_sync_backend();
/// Runs the same kernels on all cores.
std::unique_ptr<Backend> make_omp_backend();

}  // namespace tjit
