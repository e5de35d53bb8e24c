#include <algorithm>

#include "core/schedule/fuse_stages.hpp"
#include "core/schedule/map_axes.hpp"
#include "core/schedule/stage_copy.hpp"

namespace tjit::tile {
namespace {

/// A longer body, or one with more accumulators, would spill registers.
constexpr size_t kMostValues = 200;
constexpr int kMostAccumulators = 4;

bool loads(const Stage& stage, TensorId tensor) {
  return std::ranges::any_of(stage.values,
                             [&](const Value& value) { return value.is(Value::Kind::Load) && value.tensor == tensor; });
}

const Store* store_to(const Stage& stage, TensorId tensor) {
  const auto found = std::ranges::find(stage.stores, tensor, &Store::tensor);
  return found == stage.stores.end() ? nullptr : &*found;
}

bool can_merge(const Stage& first, const Stage& second) {
  const auto same_loop = [](const Axis& a, const Axis& b) {
    return a.extent == b.extent && a.grid == b.grid && a.halo == b.halo;
  };
  if (first.kind != second.kind || first.kind > Stage::Kind::Reduce || first.parallel != second.parallel ||
      first.lane_axis != second.lane_axis || !std::ranges::equal(first.axes, second.axes, same_loop) ||
      first.values.size() + second.values.size() > kMostValues) {
    return false;
  }
  bool shares_input = false;
  for (const Value& load : second.values) {
    if (!load.is(Value::Kind::Load)) continue;
    const Store* store = store_to(first, load.tensor);
    const bool is_pointwise = store != nullptr && first.kind == Stage::Kind::Map && store->indices == load.indices &&
                              load.region.is_everywhere();
    if (store != nullptr && !is_pointwise) return false;
    shares_input |= loads(first, load.tensor);
  }
  const auto accumulators = [](const Stage& stage) {
    return std::ranges::count(stage.values, Value::Kind::Accumulate, &Value::kind);
  };
  return first.kind == Stage::Kind::Map ||
         (shares_input && accumulators(first) + accumulators(second) <= kMostAccumulators);
}

void append(Stage& first, const Stage& second) {
  const auto forward = [&](const Value& load) {
    const Store* store = store_to(first, load.tensor);
    return store != nullptr ? std::optional(store->value) : std::nullopt;
  };
  StageCopier(second, first, first.variables(), forward).copy_stores();
  first.nodes.insert(first.nodes.end(), second.nodes.begin(), second.nodes.end());
}

}  // namespace

void merge_stages(Kernel& kernel, const Tensors& tensors, const Target& target) {
  std::vector<Stage>& stages = kernel.stages;
  for (size_t first = 0; first + 1 < stages.size();) {
    if (!can_merge(stages[first], stages[first + 1])) {
      ++first;
      continue;
    }
    append(stages[first], stages[first + 1]);
    stages.erase(stages.begin() + static_cast<int>(first) + 1);
    std::erase_if(stages[first].stores, [&](const Store& store) {
      return tensors[store.tensor].is_local &&
             std::ranges::none_of(stages, [&](const Stage& stage) { return loads(stage, store.tensor); });
    });
    // A GPU's tiles were checked against its shared memory, so their steps must stay.
    if (!target.is_simt()) map_axes(stages[first], tensors, target);
  }
}

}  // namespace tjit::tile
