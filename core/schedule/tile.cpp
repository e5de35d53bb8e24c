#include "core/schedule/tile.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/format.hpp"

namespace tjit::tile {
namespace {

std::string describe(const Indices& indices) {
  std::string text;
  for (const Index& index : indices) text += (text.empty() ? "" : ", ") + to_string(index);
  return text;
}

std::string where(const Region& region) { return region.is_everywhere() ? "" : " where " + to_string(region); }

std::string describe(const Value& value) {
  switch (value.kind) {
    case Value::Kind::Constant:
      return is_float(value.dtype) ? fmt::format("{} ({:#x})", to_string(value.constant), value.constant.bits)
                                   : to_string(value.constant);
    case Value::Kind::Argument: return fmt::format("argument {}", value.tensor);
    case Value::Kind::Iota: return "iota " + describe(value.indices);
    case Value::Kind::Mask: return "mask " + to_string(value.region);
    case Value::Kind::Load: return fmt::format("t{}[{}]{}", value.tensor, describe(value.indices), where(value.region));
    case Value::Kind::Map: return fmt::format("{} v{}", info(value.op).name, fmt::join(value.operands, " v"));
    case Value::Kind::Weight: return fmt::format("weight of v{}", value.operands[0]);
    default: return fmt::format("{} over v{}", name_of(value.reduction), fmt::join(value.operands, " v"));
  }
}

std::string describe(const Stage& stage, int position) {
  const Axis& axis = stage.axes[position];
  std::string text = fmt::format("i{} < {}{}", position, axis.extent, stage.is_serial(position) ? " serial" : "");
  if (axis.grid >= 0) text += fmt::format(" grid {}", axis.grid);
  if (axis.halo) text += fmt::format(" halo {} {}", axis.halo->low, axis.halo->high);
  if (axis.limit) text += " limit " + to_string(*axis.limit);
  if (axis.unroll > 1) text += fmt::format(" unroll {}", axis.unroll);
  if (axis.run > 1) text += fmt::format(" run {}", axis.run);
  if (axis.threads > 1) text += fmt::format(" threads {}", axis.threads);
  if (position == stage.lane_axis) text += stage.lanes > 1 ? fmt::format(" lanes {}", stage.lanes) : " lanes";
  return text;
}

}  // namespace

Indices Stage::variables() const {
  Indices result;
  for (int axis = 0; axis < rank(); ++axis) result.push_back(Index::variable(axis, axes[axis].extent));
  return result;
}

int Stage::axis_on(int grid) const {
  const auto found = std::ranges::find(axes, grid, &Axis::grid);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

int Stage::threads(AxisSet set) const {
  int count = 1;
  for (int axis = 0; axis < rank(); ++axis) count *= holds(set, axis) ? axes[axis].threads : 1;
  return count;
}

double Stage::points(AxisSet set) const {
  double count = 1;
  for (int axis = 0; axis < rank(); ++axis) count *= holds(set, axis) ? static_cast<double>(axes[axis].extent) : 1;
  return count;
}

bool Stage::rarely_loops() const {
  return kind == Kind::Reduce && std::ranges::all_of(values, [](const Value& value) {
           return !value.is(Value::Kind::Accumulate) ||
                  (value.reduction == Reduction::Sum && value.operands.size() > 1);
         });
}

double Stage::work() const {
  if (rarely_loops()) return points(~serial_axes()) * static_cast<double>(values.size());
  const std::vector<AxisSet> varies = dependences(*this);
  double total = panels.empty() ? points() : points(~(AxisSet{1} << kDepth));
  for (size_t id = 0; id < values.size(); ++id) {
    if (values[id].is(Value::Kind::Map)) total += points(varies[id]) * info(values[id].op).cost;
  }
  return total;
}

int64_t Kernel::items() const {
  int64_t count = 1;
  for (const GridAxis& axis : grid) count *= axis.tiles();
  return count;
}

AxisSet dependence(const Index& index, const std::vector<AxisSet>& of_values) {
  AxisSet set = 0;
  for (const auto& [atom, factor] : index.terms()) {
    if (atom->id >= kFirstDynamic) set |= of_values[atom->id - kFirstDynamic];
    if (atom->id >= 0 && atom->id < kFirstTile) set |= AxisSet{1} << atom->id;
    set |= dependence(atom->left, of_values) | dependence(atom->right, of_values);
  }
  return set;
}

std::vector<AxisSet> dependences(const Stage& stage) {
  std::vector<AxisSet> sets;
  for (const Value& value : stage.values) {
    AxisSet set = 0;
    for (const ValueId operand : value.operands) set |= sets[operand];
    for (const Index& index : value.indices) set |= dependence(index, sets);
    for (const Index& bound : value.region.bounds()) set |= dependence(bound, sets);
    if (value.is(Value::Kind::Accumulate)) {
      set = stage.kind == Stage::Kind::Scan ? set | stage.serial_axes() : set & (~stage.serial_axes() | value.kept);
    }
    sets.push_back(set);
  }
  return sets;
}

Index address(const Tensor& tensor, const Indices& indices) { return flatten(indices, tensor.type.shape); }

ValueId before_widening(const Stage& stage, ValueId id) {
  const Value& value = stage.values[id];
  const bool widens = value.is(ScalarOp::Cast) && carrier_of(stage.values[value.operands[0]].dtype) == value.dtype;
  return widens ? value.operands[0] : id;
}

std::string to_string(const Stage& stage) {
  std::string text = std::array{"map", "reduce", "scan", "scatter"}[static_cast<size_t>(stage.kind)];
  for (int axis = 0; axis < stage.rank(); ++axis) text += (axis == 0 ? " " : ", ") + describe(stage, axis);
  text += '\n';
  for (size_t id = 0; id < stage.values.size(); ++id) {
    text += fmt::format("  v{}: {} = {}\n", id, name_of(stage.values[id].dtype), describe(stage.values[id]));
  }
  for (const Panel& panel : stage.panels) {
    text += fmt::format("  panel v{} by i{} and i{}, in {}s{}\n", panel.value,
                        panel.is_inner_last ? panel.outer : panel.inner,
                        panel.is_inner_last ? panel.inner : panel.outer, panel.width,
                        std::array{"", ", for the matrix unit", ", for quads"}[static_cast<int>(stage.multiplier)]);
  }
  for (const auto& [tensor, position, is_for_each_copy] : stage.prefetches)
    text += fmt::format("  prefetch t{}[{}]{}\n", tensor, to_string(position), is_for_each_copy ? "" : " once");
  for (const Store& store : stage.stores) {
    text += fmt::format("  t{}[{}] {} v{}{}\n", store.tensor, describe(store.indices), store.adds ? "+=" : "=",
                        store.value, where(store.region));
  }
  return text;
}

std::string to_string(const Kernel& kernel) {
  std::string text = "kernel";
  for (const GridAxis& axis : kernel.grid) text += fmt::format(" {}/{}", axis.extent, axis.tile);
  if (kernel.threads > 1) text += fmt::format("{} on {} threads", kernel.is_dealt ? " dealt" : "", kernel.threads);
  for (size_t id = 0; id < kernel.arrays.size(); ++id) {
    const Array& array = kernel.arrays[id];
    text += fmt::format("{} t{}: {}", id == 0 ? " with" : ",", id, name_of(array.dtype));
    if (array.is_fixed) text += " fixed";
    if (array.scratch_offset >= 0) text += fmt::format(" at {}/{}", array.scratch_offset, kernel.scratch_bytes);
  }
  text += '\n';
  for (const Stage& stage : kernel.stages) text += to_string(stage);
  return text;
}

}  // namespace tjit::tile
