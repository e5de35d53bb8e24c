#pragma once

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// For how many consecutive items a stage gives the same result, because it follows none of the last grid axes.
int64_t shared_items(const Kernel& kernel, const Stage& stage);

/// Turns tensors into flat arrays: local ones at their places in scratch memory, and the others as arguments that start
/// where the kernel first touches them. Kernels that differ only in which part of what they use then come out equal.
void finish_kernel(Kernel& kernel, const Tensors& tensors);

}  // namespace tjit::tile
