#pragma once

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// Ends each reduction where a fixed mask, such as causal attention's, leaves nothing more for the tile to add, and
/// ends the stages that feed it there too.
void skip_masked(Kernel& kernel, const Tensors& tensors);

}  // namespace tjit::tile
