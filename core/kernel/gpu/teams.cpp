#include "core/kernel/gpu/teams.hpp"

#include "core/kernel/serial_loops.hpp"
#include "core/schedule/footprint.hpp"
#include "core/support/backwards.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

/// The axes, with the one along which neighbouring threads lie last.
std::vector<int> thread_order(const tile::Stage& stage) {
  std::vector<int> order;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (axis != stage.lane_axis) order.push_back(axis);
  }
  if (stage.lane_axis >= 0) order.push_back(stage.lane_axis);
  return order;
}

/// A halo's last step moves back to fit, so that its copies stay neighbours and share their loads.
Patch::Span span_in_halo(const StageContext& context, int position, const Range& halo, const Index& step) {
  const tile::Axis& axis = context.stage.axes[position];
  const Index origin = context.origin(position);
  const Index first = max(origin + halo.low, 0) + step * axis.unroll;
  const Index end = min(origin + context.kernel.grid[axis.grid].tile + halo.high, axis.extent);
  const Index start =
      Indexer::variable(context.indexer.value(min(first, end - axis.unroll)), {0, axis.extent - axis.unroll});
  return {.start = start, .count = axis.unroll, .begin = first};
}

}  // namespace

void cover_tile_with_teams(StageContext context) {
  const tile::Stage& stage = context.stage;
  std::vector<int> order = thread_order(stage);
  int team = 1;
  for (const int axis : backwards(order)) {
    context.along[axis] = context.thread / team % stage.axes[axis].threads;
    team *= stage.axes[axis].threads;
  }
  std::erase_if(order, [&](int axis) { return stage.is_serial(axis); });
  Shape steps;
  for (const int axis : order)
    steps.push_back(ceil_div(tile::tile_extent(context.kernel, stage.axes[axis]), stage.step(axis)));
  const int64_t count = element_count(steps);
  const int64_t teams = context.kernel.threads / team;

  const auto run_round = [&](const Index& round) {
    const Index number = round * teams + context.thread / team;
    Patch patch{std::vector<Patch::Span>(stage.rank()), Region::where(count - 1 - number)};
    const Indices step = unflatten(min(number, count - 1), steps);
    for (size_t position = 0; position < order.size(); ++position) {
      const int axis = order[position];
      const std::optional<Range>& halo = stage.axes[axis].halo;
      patch.spans[axis] = halo ? span_in_halo(context, axis, *halo, step[position])
                               : context.span(axis, context.origin(axis) + step[position] * stage.step(axis));
    }
    run_patch(context, patch);
  };
  if (context.kernel.is_dealt) return run_round(context.tiles[0]);
  context.indexer.loop(0, ceil_div(count, teams), run_round);
}

}  // namespace tjit::loop
