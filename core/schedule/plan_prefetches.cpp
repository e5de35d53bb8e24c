#include "core/schedule/plan_prefetches.hpp"

#include <algorithm>
#include <bit>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/footprint.hpp"

namespace tjit::tile {
namespace {

/// A product passes over its panel once for each few rows. Each pass asks for one slice of the next panel.
void prefetch_next_panel(Stage& stage, const AccessPattern& access, const Tensor& packed) {
  constexpr int64_t kMostSlices = 16;
  int rows = -1;
  for (int axis = 0; axis < stage.parallel; ++axis) {
    if (!holds(access.varies, axis) && (rows < 0 || stage.axes[axis].unroll > 1)) rows = axis;
  }
  if (rows < 0) return;
  const int64_t width = stage.step(stage.lane_axis);
  const auto slices = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::min({stage.axes[rows].extent / stage.step(rows), kMostSlices, width})));
  if (slices < 4) return;
  const Value& load = stage.values[access.value];
  const Indices variables = stage.variables();
  Shape serial;
  for (int axis = stage.parallel; axis < stage.rank(); ++axis) serial.push_back(stage.axes[axis].extent);
  const Index step = flatten({variables.begin() + stage.parallel, variables.end()}, serial);
  const int64_t panel = element_count(serial) * width;
  const Index start = address(packed, load.indices) - step * width - variables[stage.lane_axis] % width;
  const Index slice = variables[rows] / stage.step(rows) % slices;
  stage.prefetches.push_back({load.tensor, start + panel + slice * (panel / slices) + step * (width / slices)});
}

/// Several short rows read side by side are a pattern that the hardware does not follow.
void prefetch_next_step(Stage& stage, const AccessPattern& access, const Tensor& tensor) {
  for (int rows = 0; rows < stage.parallel; ++rows) {
    if (stage.axes[rows].unroll == 1 || !holds(access.varies, rows) || access.strides[stage.lane_axis] != 1) continue;
    const Value& load = stage.values[access.value];
    stage.prefetches.push_back(
        {load.tensor, address(tensor, load.indices) + access.strides[rows].value_or(0) * stage.step(rows)});
    return;
  }
}

/// Rows that one stage reads from memory and a later, slower one walks again.
void prefetch_next_rows(const Kernel& kernel, Stage& heaviest, const Stage& first, const Tensors& tensors,
                        const Target& target) {
  const auto same_loop = [](const Axis& a, const Axis& b) { return a.extent == b.extent && a.grid == b.grid; };
  const int rows = first.axis_on(static_cast<int>(kernel.grid.size()) - 1);
  if (first.lane_axis < 0 || first.lane_axis != heaviest.lane_axis ||
      !std::ranges::equal(first.axes, heaviest.axes, same_loop))
    return;
  for (const AccessPattern& access : access_patterns(first, tensors, first.lanes)) {
    if (access.is_store() || access.is_dynamic || access.strides[first.lane_axis] != 1 || !holds(access.varies, rows))
      continue;
    const Value& load = first.values[access.value];
    const Tensor& tensor = tensors[load.tensor];
    const int64_t tile_bytes = tensor.type.bytes() / kernel.items();
    if (tensor.is_local || tensor.type.bytes() < target.cache_bytes || tile_bytes > target.cache_bytes / 4) continue;
    heaviest.prefetches.push_back(
        {load.tensor, address(tensor, load.indices) + access.strides[rows].value_or(0) * kernel.grid.back().tile});
  }
}

}  // namespace

void plan_prefetches(Kernel& kernel, const Tensors& tensors, const Target& target) {
  if (kernel.items() == 1) return;
  Stage& heaviest = *std::ranges::max_element(kernel.stages, {}, &Stage::work);
  if (&heaviest != kernel.stages.data()) prefetch_next_rows(kernel, heaviest, kernel.stages[0], tensors, target);
  for (const AccessPattern& access : access_patterns(heaviest, tensors, heaviest.lanes)) {
    if (access.is_store() || access.is_dynamic || (access.varies & heaviest.serial_axes()) == 0) continue;
    const Tensor& tensor = tensors[heaviest.values[access.value].tensor];
    if (tensor.is_local || tensor.type.bytes() <= target.cache_bytes / 8) continue;
    if (tensor.is_prepared && panel_reuse(heaviest, access) >= 2) prefetch_next_panel(heaviest, access, tensor);
    if (heaviest.is_serial(heaviest.lane_axis) && heaviest.points(access.varies) == heaviest.points())
      prefetch_next_step(heaviest, access, tensor);
  }
}

}  // namespace tjit::tile
