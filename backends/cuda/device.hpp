#pragma once

#include <memory>

#include "core/runtime/driver.hpp"

namespace tjit::cuda {

/// For a compute capability such as 90. The limits are those that every GPU has without opting in.
Target target_of(int capability);

int device_count();
std::unique_ptr<driver::Device> open_device(int index);

}  // namespace tjit::cuda
