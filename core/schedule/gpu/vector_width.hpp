#pragma once

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// The most that a GPU's thread loads or stores at once.
constexpr int kVectorBytes = 16;

/// How many elements along an axis an access can move at once: they must be consecutive, aligned to their whole size,
/// and on the same side of the region's bounds.
int vector_width(const Stage& stage, const Tensor& tensor, const Indices& indices, const Region& region, int axis);

}  // namespace tjit::tile
