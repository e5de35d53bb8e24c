#pragma once

#include <memory>
#include <vector>

#include "core/runtime/driver.hpp"

namespace tjit::cuda {

/// For a compute capability such as 90: the best first.
std::vector<Target> targets_of(int capability);

int device_count();
std::unique_ptr<driver::Device> open_device(int index);

}  // namespace tjit::cuda
