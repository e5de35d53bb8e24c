#pragma once

#include "core/schedule/job.hpp"

namespace tjit::tile {

/// Orders the grid and sizes its tiles: large enough to repay their overhead, small enough to stay in cache and to
/// keep many cores busy. Then settles which part of each local tensor a tile holds. Results do not depend on any of it.
void choose_tiles(Kernel& kernel, Tensors& tensors, const ScheduleOptions& options);

}  // namespace tjit::tile
