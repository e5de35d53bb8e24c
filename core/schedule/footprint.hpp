#pragma once

#include <functional>
#include <vector>

#include "core/schedule/tile.hpp"

/// What one tile of a kernel takes, at the tile sizes that its grid has now.
namespace tjit::tile {

constexpr int64_t kCacheLineBytes = 64;

/// The least size of a tile along a grid axis: a whole number of every stage's steps.
int64_t least_tile(const Kernel& kernel, int grid_axis);
void set_least_tiles(Kernel& kernel);
/// Doubles the tile along a grid axis while that is wanted, and the larger one still `fits`.
void grow_tile(Kernel& kernel, int grid_axis, const std::function<bool()>& is_wanted,
               const std::function<bool()>& fits);
/// The elements along a stage's axis that one tile covers, at most.
int64_t tile_extent(const Kernel& kernel, const Axis& axis);
/// The part of a tensor that a store covers in one tile.
Shape tile_shape(const Kernel& kernel, const Stage& stage, const Store& store, const Tensor& tensor);
/// Of the local tensors together.
int64_t local_bytes(const Kernel& kernel, const Tensors& tensors);
/// What the reductions read that the next tile along some axis reads again.
double reread_bytes(const Kernel& kernel);
double work_of(const Kernel& kernel);
/// The fewest work items that leave no core of a large CPU idle, as far as the kernel has work to repay them.
double items_to_share(const Kernel& kernel);
/// The room for a row in a CPU's scratch memory. Long rows start on a cache line, and not all in the same cache set.
int64_t padded_row(int64_t length);

}  // namespace tjit::tile
