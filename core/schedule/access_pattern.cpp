#include "core/schedule/access_pattern.hpp"

#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

std::optional<int64_t> lane_stride(const Stage& stage, Index position, int axis, int lanes) {
  if (position.is_linear_in(axis)) return position.factor_of(axis);
  const int lane = stage.rank();
  const Index block = Index::variable(axis, ceil_div(stage.axes[axis].extent, lanes));
  position = position.substitute(axis, block * lanes + Index::variable(lane, lanes));
  return position.is_linear_in(lane) ? std::optional(position.factor_of(lane)) : std::nullopt;
}

}  // namespace

int AccessPattern::transposing_axis(int lane_axis) const {
  for (int axis = 0; axis < std::ssize(strides) && masked == 0 && strides[lane_axis]; ++axis) {
    if (axis != lane_axis && strides[axis] == 1) return axis;
  }
  return -1;
}

std::vector<AccessPattern> access_patterns(const Stage& stage, const Tensors& tensors, int lanes) {
  const std::vector<AxisSet> varies = dependences(stage);
  std::vector<AccessPattern> patterns;
  const auto add = [&](ValueId value, TensorId tensor, const Indices& indices, const Region& region) {
    const Index position = address(tensors[tensor], indices);
    AccessPattern pattern{value, tensors[tensor].type.dtype, dependence(position, varies)};
    AxisSet scattered = 0;
    pattern.is_fixed = tensors[tensor].is_fixed;
    const auto note_dynamic = [&](const Atom& atom) {
      if (atom.id < kFirstDynamic) return;
      pattern.is_dynamic = true;
      scattered |= varies[atom.id - kFirstDynamic];
    };
    position.for_each_atom(note_dynamic);
    for (const Index& bound : region.bounds()) {
      bound.for_each_atom(note_dynamic);
      pattern.masked |= dependence(bound, varies);
    }
    pattern.varies |= pattern.masked;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      pattern.strides.push_back(holds(scattered, axis) ? std::nullopt : lane_stride(stage, position, axis, lanes));
    }
    patterns.push_back(std::move(pattern));
  };
  for (ValueId id = 0; id < std::ssize(stage.values); ++id) {
    const Value& value = stage.values[id];
    if (value.is(Value::Kind::Load)) add(id, value.tensor, value.indices, value.region);
  }
  for (const Store& store : stage.stores) add(-1, store.tensor, store.indices, {});
  return patterns;
}

bool walks_far(const Stage& stage, const AccessPattern& access) {
  constexpr int64_t kFarBytes = 512;
  constexpr int64_t kLong = 64;
  const int innermost = stage.rank() - 1;
  return (access.varies & stage.serial_axes()) != 0 && !stage.is_serial(stage.lane_axis) &&
         stage.axes[innermost].extent >= kLong &&
         std::abs(access.strides[innermost].value_or(0)) * bytes_of(access.dtype) >= kFarBytes;
}

bool is_awkward_broadcast(const Stage& stage, const AccessPattern& access) {
  constexpr double kMoreThanCacheHolds = 512;
  if (stage.lane_axis < 0 || holds(access.varies, stage.lane_axis) || (access.varies & stage.serial_axes()) == 0)
    return false;
  const bool thrashes = walks_far(stage, access) && stage.points(stage.serial_axes()) >= kMoreThanCacheHolds;
  return stage.step(stage.lane_axis) >= int64_t{2} * stage.lanes &&
         (is_half(access.dtype) || access.masked != 0 || thrashes);
}

double panel_reuse(const Stage& stage, const AccessPattern& access) {
  const bool is_panel = stage.kind == Stage::Kind::Reduce && !access.is_store() && !stage.is_serial(stage.lane_axis) &&
                        holds(access.varies, stage.lane_axis) && (access.varies & stage.serial_axes()) != 0;
  return is_panel ? stage.points(~access.varies & ~stage.serial_axes()) : 0;
}

}  // namespace tjit::tile
