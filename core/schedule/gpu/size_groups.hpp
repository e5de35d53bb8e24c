#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// Gives a GPU's kernel its tiles and its number of threads, and a transposing map a stage that turns each tile in
/// scratch memory. Never changes a result.
void size_groups(Kernel& kernel, Tensors& tensors, const Target& target);

/// The least tiles in which a warp still reads whole cache lines.
void set_least_group_tiles(Kernel& kernel);

/// The room for a row of a local tensor, so that its columns lie in different banks of scratch memory.
int64_t banked_row(const Tensor& tensor);

}  // namespace tjit::tile
