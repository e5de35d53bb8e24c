#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// The threads in each group of a GPU kernel.
constexpr int kGroupThreads = 256;

/// Chooses the stage's lane axis and how far to unroll each axis, by an estimate of the time that each choice takes.
/// The choice depends on shapes and the target alone, and fixes the order of the arithmetic. Gives the estimate.
double map_axes(Stage& stage, const Tensors& tensors, const Target& target);

}  // namespace tjit::tile
