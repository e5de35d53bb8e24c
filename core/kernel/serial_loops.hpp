#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// All that a stage does for one patch of its parallel axes: its serial loops, if it has any, and its stores.
void run_patch(const StageContext& context, Patch patch);

/// The whole steps along an axis that are needed, out of `steps`.
Index steps_within_limit(const StageContext& context, int axis, const Index& steps);
/// Where the part of an axis from `start` on is needed.
Region where_needed(const StageContext& context, int axis, int64_t start);

}  // namespace tjit::loop
