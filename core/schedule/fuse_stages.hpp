#pragma once

#include <vector>

#include "core/schedule/job.hpp"

namespace tjit::tile {

/// Makes a grid of a one-stage kernel's parallel axes, at their least tile sizes.
void give_grid(Kernel& kernel);

/// Moves each stage into the kernel that first reads it, if it can run there a tile at a time, or into one that reads
/// the same input. A tensor that then has no reader outside its kernel becomes local.
std::vector<Step> fuse_stages(std::vector<Step> steps, Tensors& tensors, const Target& target);

/// Makes one stage of neighbours that have the same loops, so that values pass between them in registers.
void merge_stages(Kernel& kernel, const Tensors& tensors, const Target& target);

}  // namespace tjit::tile
