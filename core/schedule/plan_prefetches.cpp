#include "core/schedule/plan_prefetches.hpp"

#include <algorithm>
#include <bit>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/footprint.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

/// The position along the serial axes, as one number, and how many such positions there are.
std::pair<Index, int64_t> serial_step(const Stage& stage) {
  const Indices variables = stage.variables();
  Shape extents;
  for (int axis = stage.parallel; axis < stage.rank(); ++axis) extents.push_back(stage.axes[axis].extent);
  return {flatten({variables.begin() + stage.parallel, variables.end()}, extents), element_count(extents)};
}

/// A product passes over its panel once for each few rows. Each pass asks for one slice of the next panel.
void prefetch_next_panel(Stage& stage, const AccessPattern& access, const Tensor& packed) {
  constexpr int64_t kMostSlices = 16;
  const Indices variables = stage.variables();
  const int64_t width = stage.step(stage.lane_axis);
  int64_t slices = 1;
  Index slice;
  for (int rows = 0; rows < stage.parallel; ++rows) {
    if (holds(access.varies, rows) || (slices > 1 && stage.axes[rows].unroll == 1)) continue;
    const int64_t passes = ceil_div(stage.axes[rows].extent, stage.step(rows));
    slices = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min({passes, kMostSlices, int64_t{stage.lanes}})));
    slice = variables[rows] / stage.step(rows) % slices;
  }
  const Value& load = stage.values[access.value];
  const auto [step, steps] = serial_step(stage);
  const Index start = address(packed, load.indices) - step * width - variables[stage.lane_axis] % width;
  const Index next = start + steps * width + (slice * steps + step) * (width / slices);
  for (int64_t line = 0; line < width / slices; line += kCacheLineBytes / bytes_of(access.dtype))
    stage.prefetches.push_back({load.tensor, next + line});
}

/// The rows that a product broadcasts from lie in one block, so it can ask for the next block in order.
void prefetch_next_block(Stage& stage, const AccessPattern& access, const Tensor& tensor) {
  const Value& load = stage.values[access.value];
  const auto [step, steps] = serial_step(stage);
  for (int rows = 0; rows < stage.parallel; ++rows) {
    const int64_t count = stage.step(rows);
    const Index start = address(tensor, load.indices) - step;
    if (count == 1 || access.strides[rows] != steps || (dependence(start, {}) & stage.serial_axes()) != 0) continue;
    stage.prefetches.push_back({load.tensor, start + (step + steps) * count});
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
        {load.tensor, address(tensor, load.indices) + access.strides[rows].value_or(0) * kernel.grid.back().tile,
         true});
  }
}

/// The processor cannot guess which rows a scatter will gather and write a few turns from now.
void prefetch_scattered_rows(Stage& stage, const Tensors& tensors, const Target& target) {
  constexpr int64_t kVectorsAhead = 16;
  const int turns = stage.rank() - 1;
  if (stage.lane_axis < 0 || !stage.is_serial(turns) || stage.axes[turns].extent < kVectorsAhead) return;
  const int64_t ahead = kVectorsAhead / stage.axes[stage.lane_axis].unroll;
  Indices later = stage.variables();
  later[turns] = min(later[turns] + ahead, stage.axes[turns].extent - 1);
  const Stage original = stage;
  StageCopier copier(original, stage, later);
  for (const AccessPattern& access : access_patterns(original, tensors, stage.lanes)) {
    const TensorId id = access.is_store() ? original.stores[0].tensor : original.values[access.value].tensor;
    if (!access.is_dynamic || access.strides[stage.lane_axis] != 1 || tensors[id].type.bytes() <= target.cache_bytes)
      continue;
    const Indices& indices = access.is_store() ? original.stores[0].indices : original.values[access.value].indices;
    stage.prefetches.push_back({id, address(tensors[id], copier.translate(indices)), true});
  }
}

}  // namespace

void plan_prefetches(Kernel& kernel, const Tensors& tensors, const Target& target) {
  if (kernel.stages.back().kind == Stage::Kind::Scatter)
    return prefetch_scattered_rows(kernel.stages.back(), tensors, target);
  if (kernel.items() == 1) return;
  Stage& heaviest = *std::ranges::max_element(kernel.stages, {}, &Stage::work);
  if (heaviest.rarely_loops()) return;
  if (&heaviest != kernel.stages.data()) prefetch_next_rows(kernel, heaviest, kernel.stages[0], tensors, target);
  for (const AccessPattern& access : access_patterns(heaviest, tensors, heaviest.lanes)) {
    if (access.is_store() || access.is_dynamic || (access.varies & heaviest.serial_axes()) == 0) continue;
    const Tensor& tensor = tensors[heaviest.values[access.value].tensor];
    if (tensor.is_local || tensor.type.bytes() <= target.cache_bytes / 8) continue;
    if (tensor.is_prepared && panel_reuse(heaviest, access) >= 2) prefetch_next_panel(heaviest, access, tensor);
    if (!holds(access.varies, heaviest.lane_axis)) prefetch_next_block(heaviest, access, tensor);
  }
}

}  // namespace tjit::tile
