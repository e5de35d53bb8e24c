#pragma once

#include <memory>
#include <vector>

#include "core/pipeline/backend.hpp"

namespace tjit::cuda {

/// The compute capabilities that the installed NVRTC compiles for, such as 90.
std::vector<int> supported_capabilities();

/// Compiles CUDA C++ to cubins. It needs neither a GPU nor a driver.
std::unique_ptr<Toolchain> make_nvrtc(const Target& target);

}  // namespace tjit::cuda
