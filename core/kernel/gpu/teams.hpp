#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// Runs a stage on the current tile: the group's threads form teams, and each team takes one step after another.
void cover_tile_with_teams(StageContext context);

}  // namespace tjit::loop
