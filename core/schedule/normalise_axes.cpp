#include "core/schedule/normalise_axes.hpp"

#include <algorithm>

#include "core/schedule/stage_copy.hpp"

namespace tjit::tile {
namespace {

/// An axis this long keeps vectors busy if they divide it, and one four times as long in any case.
constexpr int64_t kLongRow = 64;
constexpr int64_t kMostLanes = 16;

/// Every expression that the generated code will evaluate.
Indices expressions(const Stage& stage, const Tensors& tensors) {
  Indices all;
  for_each_access(
      stage, [&](TensorId tensor, const Indices& indices, bool) { all.push_back(address(tensors[tensor], indices)); });
  for (const Value& value : stage.values) {
    if (value.is(Value::Kind::Iota)) all.push_back(value.indices[0]);
    all.insert(all.end(), value.region.bounds().begin(), value.region.bounds().end());
  }
  return all;
}

/// The stage with `count` axes from `first` on replaced by others that cover as many points, in the same order.
Stage reshaped(const Stage& stage, int first, int count, const Shape& extents) {
  std::vector<Axis> axes(stage.axes.begin(), stage.axes.begin() + first);
  for (const int64_t extent : extents) axes.push_back({extent});
  axes.insert(axes.end(), stage.axes.begin() + first + count, stage.axes.end());
  const int added = static_cast<int>(extents.size()) - count;

  Shape old;
  for (int axis = first; axis < first + count; ++axis) old.push_back(stage.axes[axis].extent);
  const Indices digits = unflatten(flatten(axis_variables(extents, first), extents), old);
  Indices values;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const bool is_replaced = axis >= first && axis < first + count;
    values.push_back(is_replaced ? digits[axis - first]
                                 : Index::variable(axis < first ? axis : axis + added, stage.axes[axis].extent));
  }
  return with_axes(stage, axes, stage.parallel + (stage.is_serial(first) ? 0 : added), values);
}

Stage without_unit_axes(const Stage& stage) {
  std::vector<Axis> axes;
  Indices values;
  int parallel = 0;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    values.push_back(Index::variable(static_cast<int>(axes.size()), stage.axes[axis].extent));
    if (stage.axes[axis].extent == 1) continue;
    axes.push_back(stage.axes[axis]);
    parallel += stage.is_serial(axis) ? 0 : 1;
  }
  return std::ssize(axes) == stage.rank() ? stage : with_axes(stage, axes, parallel, values);
}

/// Splits an axis that some index divides by a factor of its extent, if there is one.
bool split_one(Stage& stage, const Tensors& tensors) {
  int axis = -1;
  int64_t inner = 0;
  for (const Index& index : expressions(stage, tensors)) {
    index.for_each_atom([&](const Atom& atom) {
      const bool divides = atom.kind == Atom::Kind::Quotient || atom.kind == Atom::Kind::Remainder;
      const int variable = atom.left.as_variable();
      if (!divides || variable < 0 || variable >= stage.rank()) return;
      if (stage.kind == Stage::Kind::Scan && stage.is_serial(variable)) return;
      const int64_t divisor = atom.right.constant();
      if (stage.axes[variable].extent % divisor == 0 && stage.axes[variable].extent > divisor)
        std::tie(axis, inner) = std::pair(variable, divisor);
    });
  }
  if (axis >= 0) stage = reshaped(stage, axis, 1, {stage.axes[axis].extent / inner, inner});
  return axis >= 0;
}

bool join_if_contiguous(Stage& stage, int inner, const Tensors& tensors) {
  const int64_t extent = stage.axes[inner].extent;
  const bool is_contiguous = std::ranges::all_of(expressions(stage, tensors), [&](const Index& index) {
    return index.is_linear_in(inner - 1) && index.is_linear_in(inner) &&
           index.factor_of(inner - 1) == index.factor_of(inner) * extent;
  });
  if (is_contiguous) stage = reshaped(stage, inner - 1, 2, {stage.axes[inner - 1].extent * extent});
  return is_contiguous;
}

/// Joining parallel axes hides rows from fusion, so it is done only where vectors along the last would be poorly
/// filled.
bool wants_longer_rows(const Stage& stage, const Tensors& tensors) {
  const int last = stage.parallel - 1;
  const int64_t extent = stage.axes[last].extent;
  if (extent >= 4 * kLongRow || (extent >= kLongRow && extent % kMostLanes == 0)) return false;
  if (stage.parallel == stage.rank()) return true;
  const std::vector<AxisSet> varies = dependences(stage);
  return std::ranges::any_of(stage.values, [&](const Value& value) {
    if (!value.is(Value::Kind::Load)) return false;
    const Index position = address(tensors[value.tensor], value.indices);
    return position.factor_of(last) == 1 && (dependence(position, varies) & stage.serial_axes()) != 0;
  });
}

/// Whether two neighbouring axes, the inner one short, are both rows of a product: they share one of its operands.
bool are_short_rows(const Stage& stage, int inner) {
  constexpr double kFewTerms = 8;  // Which need no tall register tile.
  const AxisSet both = AxisSet{3} << (inner - 1);
  return stage.axes[inner].extent < kLongRow && stage.points(stage.serial_axes()) > kFewTerms &&
         std::ranges::any_of(dependences(stage), [&](AxisSet varies) {
           return (varies & stage.serial_axes()) != 0 && (varies & ~stage.serial_axes()) != 0 && (varies & both) == 0;
         });
}

}  // namespace

Stage normalise_axes(Stage stage, const Tensors& tensors) {
  stage = without_unit_axes(stage);
  while (split_one(stage, tensors)) {
  }
  for (int axis = stage.rank() - 1; axis > stage.parallel; --axis) join_if_contiguous(stage, axis, tensors);
  for (int axis = stage.parallel - 2; axis > 0; --axis) {
    if (are_short_rows(stage, axis)) join_if_contiguous(stage, axis, tensors);
  }
  return stage;
}

Stage with_longer_rows(Stage stage, const Tensors& tensors) {
  while (stage.parallel > 1 && wants_longer_rows(stage, tensors) &&
         join_if_contiguous(stage, stage.parallel - 1, tensors)) {
  }
  return stage;
}

}  // namespace tjit::tile
