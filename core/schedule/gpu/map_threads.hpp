#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// Any more, and a thread may not have 128 registers.
constexpr int kLargestTeam = 512;

/// Lays a GPU's threads along a stage's axes, and chooses what each takes at a time. The choice depends on shapes and
/// the target alone, and fixes the order of the arithmetic.
void map_threads(Stage& stage, const Tensors& tensors, const Target& target);

}  // namespace tjit::tile
