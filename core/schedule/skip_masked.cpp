#include "core/schedule/skip_masked.hpp"

#include <algorithm>
#include <map>

#include "core/support/backwards.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;
/// Limits are multiples of this, so that stages with different steps agree on them.
constexpr int64_t kGranule = 64;

/// A value that is known to be `constant` outside `region`.
struct Background {
  Region region;
  Scalar constant;
  bool is_softmax_weight = false;
};
using Backgrounds = std::map<TensorId, Background>;

std::optional<Background> background_of(const Stage& stage, ValueId id, const Backgrounds& stored) {
  const Value& value = stage.values[id];
  const auto operand = [&](int slot) -> const Value& { return stage.values[value.operands[slot]]; };
  if (value.is(ScalarOp::Select) && operand(0).is(Kind::Mask) && operand(2).is(Kind::Constant) &&
      is_float(value.dtype)) {
    return Background{operand(0).region, operand(2).constant, operand(1).is(ScalarOp::Exp)};
  }
  if (value.is(Kind::Load) && value.region.is_everywhere() && stored.contains(value.tensor)) {
    Background background = stored.at(value.tensor);
    background.region = background.region.substitute(value.indices);
    return background;
  }
  return std::nullopt;
}

/// Outside this region a reduction's terms change nothing. A masked attention weight also cancels an infinite value.
std::optional<Region> live_region(const Stage& stage, const Value& accumulator, const Backgrounds& stored) {
  const Value& term = stage.values[accumulator.operands[0]];
  const bool is_product = term.is(ScalarOp::Mul) && accumulator.reduction == Reduction::Sum;
  for (const ValueId id : is_product ? term.operands : std::vector{accumulator.operands[0]}) {
    const std::optional<Background> background = background_of(stage, id, stored);
    if (!background || (is_product && !background->is_softmax_weight)) continue;
    if (background->constant == identity_of(accumulator.reduction, term.dtype)) return background->region;
  }
  return std::nullopt;
}

/// Where a bound of the form `f(tiled axes) - axis >= 0` has failed for the whole tile.
std::optional<Index> limit_from(const Kernel& kernel, const Stage& stage, int axis, const Index& bound) {
  if (!bound.is_affine() || bound.factor_of(axis) != -1) return std::nullopt;
  Index last = bound.constant();
  for (const auto& [atom, factor] : bound.terms()) {
    if (atom->id == axis) continue;
    if (atom->id >= stage.parallel || factor < 0) return std::nullopt;
    const Axis& other = stage.axes[atom->id];
    if (other.grid < 0 || other.halo) return std::nullopt;
    last = last + ((kernel.tile_number(other.grid) + 1) * kernel.grid[other.grid].tile - 1) * factor;
  }
  return max(last / kGranule + 1, 0) * kGranule;
}

void limit_reduction(const Kernel& kernel, Stage& stage, const Backgrounds& stored) {
  if (stage.kind != Stage::Kind::Reduce || std::ranges::count(stage.values, Kind::Accumulate, &Value::kind) != 1)
    return;
  const std::optional<Region> live =
      live_region(stage, *std::ranges::find(stage.values, Kind::Accumulate, &Value::kind), stored);
  for (int axis = stage.parallel; live && axis < stage.rank(); ++axis) {
    for (const Index& bound : live->bounds()) {
      if (!stage.axes[axis].limit && kGranule % stage.step(axis) == 0)
        stage.axes[axis].limit = limit_from(kernel, stage, axis, bound);
    }
  }
}

void note_backgrounds(const Stage& stage, const Tensors& tensors, Backgrounds& stored) {
  for (const Store& store : stage.stores) {
    std::optional<Background> background = background_of(stage, store.value, stored);
    if (!background) continue;
    const Indices dimensions = axis_variables(tensors[store.tensor].type.shape);
    bool is_plain = true;
    background->region = background->region.transformed([&](const Index& bound) {
      return bound.substitute([&](const Atom& atom) {
        const auto found = std::ranges::find(store.indices, atom.id, &Index::as_variable);
        is_plain &= found != store.indices.end();
        return is_plain ? dimensions[found - store.indices.begin()] : Index();
      });
    });
    if (is_plain) stored.emplace(store.tensor, *background);
  }
}

/// The limit that every load of a tensor keeps to along one dimension, if they share one.
std::optional<Index> readers_limit(const Kernel& kernel, TensorId tensor, size_t dimension) {
  std::vector<std::optional<Index>> limits;
  for (const Stage& reader : kernel.stages) {
    for_each_access(reader, [&](TensorId accessed, const Indices& indices, bool is_store) {
      if (is_store || accessed != tensor) return;
      const int axis = indices[dimension].as_variable();
      limits.push_back(axis >= 0 && axis < reader.rank() ? reader.axes[axis].limit : std::nullopt);
    });
  }
  return !limits.empty() && std::ranges::count(limits, limits[0]) == std::ssize(limits) ? limits[0] : std::nullopt;
}

}  // namespace

void skip_masked(Kernel& kernel, const Tensors& tensors) {
  Backgrounds stored;
  for (Stage& stage : kernel.stages) {
    limit_reduction(kernel, stage, stored);
    note_backgrounds(stage, tensors, stored);
  }
  for (Stage& stage : backwards(kernel.stages)) {
    const Store& store = stage.stores[0];
    // A stage may run a little past its readers' limit on what was never written, which must not be an index.
    if (stage.stores.size() > 1 || !tensors[store.tensor].is_local || !is_float(tensors[store.tensor].type.dtype))
      continue;
    for (size_t dimension = 0; dimension < store.indices.size(); ++dimension) {
      const int axis = store.indices[dimension].as_variable();
      if (axis >= 0 && !stage.is_serial(axis) && stage.axes[axis].grid < 0)
        stage.axes[axis].limit = readers_limit(kernel, store.tensor, dimension);
    }
  }
}

}  // namespace tjit::tile
