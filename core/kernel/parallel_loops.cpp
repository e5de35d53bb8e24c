#include "core/kernel/parallel_loops.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/kernel/serial_loops.hpp"

#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

/// The parallel axes, outermost first. The lane axis goes last, unless a product can then reuse its panel.
std::vector<int> loop_order(const StageContext& context) {
  const tile::Stage& stage = context.stage;
  std::vector<int> order;
  for (int axis = 0; axis < stage.parallel; ++axis) {
    if (axis != stage.lane_axis) order.push_back(axis);
  }
  if (stage.lane_axis < 0 || stage.is_serial(stage.lane_axis)) return order;
  const bool has_panel = stage.kind == tile::Stage::Kind::Reduce;
  order.insert(has_panel && !order.empty() ? order.end() - 1 : order.end(), stage.lane_axis);
  return order;
}

/// The steps at which a mask that depends on this axis alone changes. Between them it is constant, and costs nothing.
std::set<int64_t> mask_edges(const tile::Stage& stage, int axis, int64_t steps) {
  constexpr size_t kMostEdges = 5;
  constexpr size_t kMostValues = 64;
  std::set<int64_t> edges{0, steps};
  for (const tile::Value& value : stage.values) {
    for (const Index& bound : value.region.bounds()) {
      const int64_t factor = bound.factor_of(axis);
      if (factor == 0 || bound.terms().size() != 1) continue;
      const int64_t change =
          factor > 0 ? ceil_div(-bound.constant(), factor) : floor_div(bound.constant(), -factor) + 1;
      edges.insert(std::min(change / stage.step(axis), steps));
      edges.insert(std::min(ceil_div(change, stage.step(axis)), steps));
    }
  }
  const bool repays = axis == stage.lane_axis && edges.size() <= kMostEdges && stage.values.size() <= kMostValues;
  return repays ? edges : std::set<int64_t>{0, steps};
}

class LoopNest {
 public:
  explicit LoopNest(const StageContext& context) : context_(context), order_(loop_order(context)) {
    patch_.spans.resize(context.stage.rank());
  }

  void run(size_t depth) {
    if (depth == order_.size()) return run_patch(context_, patch_);
    const int position = order_[depth];
    const tile::Axis& axis = context_.stage.axes[position];
    const int64_t step = context_.stage.step(position);
    const auto run_from = [&](const Index& start, int64_t count) {
      patch_.spans[position] = {start, count};
      run(depth + 1);
    };
    const tile::GridAxis grid =
        axis.grid < 0 ? tile::GridAxis{axis.extent, axis.extent} : context_.kernel.grid[axis.grid];
    const Index tile = axis.grid < 0 ? 0 : context_.tiles[axis.grid];
    const Index origin = tile * grid.tile;
    if (axis.halo) {
      context_.indexer.loop(max(origin + axis.halo->low, 0), min(origin + grid.tile + axis.halo->high, axis.extent),
                            [&](const Index& element) { run_from(element, 1); });
      return;
    }

    const auto run_step = [&](const Index& number) { run_from(origin + number * step, step); };
    const int64_t steps = axis.extent / step;
    if (grid.tiles() > 1 || axis.limit) {
      const Index own = grid.tiles() > 1 ? min(steps - tile * (grid.tile / step), grid.tile / step) : steps;
      context_.indexer.loop(0, steps_within_limit(context_, position, own), run_step);
    } else {
      int64_t begin = 0;
      for (const int64_t edge : mask_edges(context_.stage, position, steps))
        context_.indexer.loop(std::exchange(begin, edge), edge, run_step);
    }

    if (axis.extent % step == 0) return;
    Region needed = where_needed(context_, position, steps * step);
    needed.require(tile - (grid.tiles() - 1));
    const int64_t in_last_tile = steps * step - (grid.tiles() - 1) * grid.tile;
    context_.builder.when(context_.indexer.condition(needed),
                          [&] { run_from(origin + in_last_tile, axis.extent % step); });
  }

 private:
  const StageContext& context_;
  std::vector<int> order_;
  Patch patch_;
};

}  // namespace

void cover_tile_with_loops(const StageContext& context) { LoopNest(context).run(0); }

}  // namespace tjit::loop
