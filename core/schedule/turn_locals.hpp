#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// Where a CPU kernel's local tensors have short rows, lays them out by columns if its stages then run quicker: with
/// their lanes along the tile, they transpose only what they read from memory and write to it.
void turn_locals(Kernel& kernel, Tensors& tensors, const Target& target);

}  // namespace tjit::tile
