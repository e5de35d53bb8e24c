#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// Runs a stage on the current tile with nested loops, whole steps first and then the partial one.
void cover_tile_with_loops(const StageContext& context);

}  // namespace tjit::loop
