#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// Has a CPU's heaviest stage ask, as it computes, for what the next tile will start by reading.
void plan_prefetches(Kernel& kernel, const Tensors& tensors, const Target& target);

}  // namespace tjit::tile
