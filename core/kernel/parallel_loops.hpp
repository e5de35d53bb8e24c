#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// Runs a stage on the current tile with nested loops, whole steps first and then the partial one.
void cover_tile_with_loops(const StageContext& context);

/// Runs a stage on the current tile with a group's threads, neighbours along the lane axis.
void cover_tile_with_threads(const StageContext& context);

}  // namespace tjit::loop
