#include "core/schedule/gpu/product_form.hpp"

#include <algorithm>
#include <numeric>

#include "core/schedule/gpu/products.hpp"
#include "core/schedule/gpu/vector_width.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

int bytes_of(const Stage& stage, const Panel& panel) { return bytes_of(stage.values[panel.value].dtype); }

/// How far the first step along an axis moves a position.
int64_t first_stride(const Index& position, int axis) {
  const auto at = [&](int64_t value) {
    return position.substitute([&](const Atom& atom) { return Index(atom.id == axis ? value : 0); }).constant();
  };
  return at(1) == at(0) ? INT64_MAX : std::abs(at(1) - at(0));
}

}  // namespace

Stage in_product_form(const Stage& stage, AxisSet rows, AxisSet columns) {
  std::vector<Axis> axes;
  Indices values(stage.rank());
  for (const AxisSet set : {~(rows | columns | stage.serial_axes()), rows, columns, stage.serial_axes()}) {
    Shape extents;
    for (int axis = 0; axis < stage.rank(); ++axis) extents.push_back(holds(set, axis) ? stage.axes[axis].extent : 1);
    const Indices digits = unflatten(Index::variable(static_cast<int>(axes.size()), element_count(extents)), extents);
    for (int axis = 0; axis < stage.rank(); ++axis) values[axis] = holds(set, axis) ? digits[axis] : values[axis];
    axes.push_back({element_count(extents)});
  }
  return with_axes(stage, axes, kInner, values);
}

Panel panel_for(const Stage& stage, const Tensors& tensors, ValueId value, int outer, int inner) {
  const Value& load = stage.values[value];
  if (!load.is(Value::Kind::Load)) return {value, outer, inner};
  const Tensor& tensor = tensors[load.tensor];
  const Index position = address(tensor, load.indices);
  const auto merit = [&](int axis) {
    return std::pair(vector_width(stage, tensor, load.indices, load.region, axis), -first_stride(position, axis));
  };
  const bool is_inner_last = merit(inner) > merit(outer);
  return {value, outer, inner, is_inner_last, merit(is_inner_last ? inner : outer).first};
}

bool suits_matrix_unit(DType dtype, const ScheduleOptions& options) {
  return options.target.has_matrix_unit && (is_half(dtype) || (dtype == DType::F32 && options.allows_tf32));
}

int least_terms(const Stage& stage) {
  if (stage.multiplier == Multiplier::Quads) return kQuadTerms;
  int terms = 4;
  for (const Panel& panel : stage.panels)
    terms = std::max(terms, stage.uses_matrix_unit() ? 2 * kVectorBytes / bytes_of(stage, panel)
                            : panel.is_inner_last    ? panel.width
                                                     : 1);
  return terms;
}

void spread_warps(Stage& stage, int axis, int warps, int unroll) {
  Axis& own = stage.axes[axis];
  own.unroll = unroll;
  own.threads = warps * ((axis == kRows) == stage.uses_matrix_unit() ? 8 : 4);
  own.run = stage.uses_matrix_unit() && axis != kRows ? 2 : 1;
  for (Panel& panel : stage.panels) {
    if (panel.outer != axis || panel.is_inner_last) continue;
    panel.width = static_cast<int>(std::gcd(panel.width, stage.step(axis)));
    if (!stage.uses_matrix_unit()) own.run = std::gcd(unroll, kVectorBytes / bytes_of(stage, panel));
  }
}

void grid_of_steps(Kernel& kernel, std::initializer_list<int> order) {
  Stage& stage = kernel.stages[0];
  for (const int axis : order) {
    stage.axes[axis].grid = static_cast<int>(kernel.grid.size());
    kernel.grid.push_back({stage.axes[axis].extent, stage.step(axis)});
  }
}

Shape panel_shape(const Stage& stage, const Panel& panel) {
  const int64_t vector = kVectorBytes / bytes_of(stage, panel);
  const auto [first, last] =
      panel.is_inner_last ? std::pair(panel.outer, panel.inner) : std::pair(panel.inner, panel.outer);
  if (panel.is_swizzled) return {stage.step(first), round_up(stage.step(last), kSwizzledLine)};
  // From a transposed panel of f32, the matrix unit's threads read eight elements of each of four rows at once.
  const bool is_read_in_eights = stage.uses_matrix_unit() && !panel.is_inner_last && bytes_of(stage, panel) == 4;
  const int64_t unit = is_read_in_eights ? 8 : vector;
  return {stage.step(first), (ceil_div(stage.step(last), unit) | 1) * unit};
}

int64_t panel_bytes(const Stage& stage) {
  int64_t bytes = 0;
  for (const Panel& panel : stage.panels)
    bytes += panel.buffers * element_count(panel_shape(stage, panel)) * bytes_of(stage, panel);
  return bytes;
}

int64_t parts_bytes(const Stage& stage, const Panel& panel) {
  if (stage.multiplier != Multiplier::Quads || panel.outer == kRows || panel.is_swizzled) return 0;
  return stage.step(panel.outer) * round_up(kParts * stage.step(panel.inner), kSwizzledLine) * bytes_of(DType::BF16);
}

int64_t parts_bytes(const Stage& stage) {
  std::array<int64_t, kDepth + 1> by_inner{};
  for (const Panel& panel : stage.panels) by_inner[panel.inner] += parts_bytes(stage, panel);
  return std::ranges::max(by_inner);
}

int64_t steps_in_run(const Stage& stage) {
  // Quads sum each step by itself.
  if (stage.multiplier == Multiplier::Quads) return 512;
  return (stage.uses_matrix_unit() ? 1024 : 640) / stage.axes[kInner].unroll;
}

Shape slices_shape(const Stage& stage) {
  return {stage.axes[kInner].threads, stage.step(kRows), stage.step(kColumns) + 8};
}

}  // namespace tjit::tile
