#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// Unrolls the tiny axes along which copies of the body share work, settle a mask, or fill the gaps between lanes.
void unroll_tiny_axes(Stage& stage, const std::vector<AxisSet>& varies);

/// Chooses a CPU's lane axis and how far to unroll each axis, by an estimate of the time that each choice takes.
/// The choice depends on shapes and the target alone, and fixes the order of the arithmetic. Gives the estimate.
double map_axes(Stage& stage, const Tensors& tensors, const Target& target);

}  // namespace tjit::tile
