#pragma once

#include "core/kernel/loop.hpp"
#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit {

/// What one thread does for a finished kernel. The function's memories start with the kernel's arrays, in order.
loop::Function lower(const tile::Kernel& kernel, const Target& target);

}  // namespace tjit
