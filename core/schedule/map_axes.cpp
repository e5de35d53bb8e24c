#include "core/schedule/map_axes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;
constexpr double kNever = std::numeric_limits<double>::infinity();

/// As many lanes as fill a register with the widest value that varies along them.
int vector_lanes(const Stage& stage, const std::vector<AxisSet>& varies, int axis, const Target& target) {
  int widest = 4;
  for (size_t id = 0; id < stage.values.size(); ++id) {
    const Value& value = stage.values[id];
    if (holds(varies[id], axis) || value.is(Kind::Accumulate)) widest = std::max(widest, bytes_of(value.dtype));
  }
  for (const Store& store : stage.stores) widest = std::max(widest, bytes_of(stage.values[store.value].dtype));
  return target.vector_bytes / widest;
}

/// Unrolls the tiny axes along which copies of the body share work, settle a mask, or fill the gaps between lanes.
void unroll_tiny_axes(Stage& stage, const std::vector<AxisSet>& varies) {
  int64_t copies = 1;
  for (int axis = stage.parallel; axis-- > 0;) {
    const int64_t extent = stage.axes[axis].extent;
    if (extent > kTinyExtent || axis == stage.lane_axis || stage.axes[axis].halo) continue;
    bool gains = !stage.is_serial(stage.lane_axis) && axis > stage.lane_axis;
    for (size_t id = 0; id < stage.values.size(); ++id) {
      const Value& value = stage.values[id];
      gains |= value.is(Kind::Mask) && holds(varies[id], axis);
      gains |=
          value.is(Kind::Map) && !holds(varies[id], axis) && stage.points(varies[id]) * kTinyExtent >= stage.points();
    }
    if (!gains || copies * extent > kTinyExtent * kTinyExtent) continue;
    copies *= extent;
    stage.axes[axis].unroll = static_cast<int>(extent);
  }
}

/// Estimates, in cycles, for a core that does two vector operations and two loads in each.
class SimdModel {
 public:
  SimdModel(const Stage& stage, const std::vector<AxisSet>& varies, const Tensors& tensors, const Target& target)
      : stage_(stage), varies_(varies), accesses_(access_patterns(stage, tensors, stage.lanes)), target_(target) {}

  /// The axes worth unrolling beside the lane axis.
  std::vector<int> partners() const {
    std::vector<int> axes;
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      const bool transposes = stage_.lane_axis >= 0 && std::ranges::any_of(accesses_, [&](const AccessPattern& access) {
                                return !access.is_store() && access.strides[stage_.lane_axis] != 0 &&
                                       access.transposing_axis(stage_.lane_axis) == axis;
                              });
      const bool tiles_registers = stage_.kind == Stage::Kind::Reduce && !stage_.is_serial(axis);
      const bool is_free = axis != stage_.lane_axis && stage_.axes[axis].unroll == 1 && !stage_.axes[axis].halo;
      if (is_free && (tiles_registers || (transposes && stage_.kind <= Stage::Kind::Reduce))) axes.push_back(axis);
    }
    return axes;
  }

  double cycles() const {
    constexpr double kLatency = 4;
    constexpr double kMostInstructions = 1200;
    double arithmetic = 0;
    double latency = 0;
    double accumulators = 0;
    double instructions = 0;
    for (size_t id = 0; id < stage_.values.size(); ++id) {
      const Value& value = stage_.values[id];
      const double cost = operation_cost(value, static_cast<ValueId>(id));
      const AxisSet axes = varies_[id] | (value.is(Kind::Accumulate) ? stage_.serial_axes() : 0);
      arithmetic += executions(axes) * cost / 2;
      instructions += copies(axes) * std::min(cost, 30.0);
      if (!value.is(Kind::Accumulate)) continue;
      accumulators += copies(axes & (~stage_.serial_axes() | lane_set())) * (is_positional(value.reduction) ? 2 : 1);
      latency = passes() * copies(stage_.serial_axes() & ~lane_set()) * kLatency;
      if (stage_.is_serial(stage_.lane_axis)) arithmetic += crossing_cost(cost);
    }
    double memory = 0;
    for (const AccessPattern& access : accesses_) memory += executions(access.varies) * access_cost(access);
    const bool is_unrolled = copies(~AxisSet{0}) > 1;
    if (is_unrolled && accumulators > 0 && accumulators + operand_registers() > target_.vector_registers) return kNever;
    // Each instruction also costs a little to compile, which keeps small stages from being unrolled.
    const double compiling = instructions * (instructions > kMostInstructions ? 1000 : 0.5);
    const double looping = passes() * (stage_.kind == Stage::Kind::Map && instructions > 100 ? 0 : 0.4);
    return std::max({arithmetic, memory, latency}) + 0.15 * memory + looping + compiling;
  }

 private:
  AxisSet lane_set() const { return stage_.lane_axis < 0 ? 0 : AxisSet{1} << stage_.lane_axis; }
  int64_t vectors(int axis) const {
    return ceil_div(stage_.axes[axis].extent, axis == stage_.lane_axis ? stage_.lanes : 1);
  }

  double copies(AxisSet axes) const {
    double count = 1;
    for (int axis = 0; axis < stage_.rank(); ++axis) count *= holds(axes, axis) ? stage_.axes[axis].unroll : 1;
    return count;
  }

  /// Of a value that varies along `axes`. Along the others it runs once for each pass through the unrolled body.
  double executions(AxisSet axes, bool is_in_loop = false) const {
    is_in_loop |= (axes & stage_.serial_axes()) != 0;
    double count = 1;
    for (int axis = 0; axis < (is_in_loop ? stage_.rank() : stage_.parallel); ++axis) {
      count *= static_cast<double>(ceil_div(vectors(axis), holds(axes, axis) ? 1 : stage_.axes[axis].unroll));
    }
    return axes == 0 && !is_in_loop ? 1 : count;
  }
  double passes() const { return executions(0, true); }

  double operation_cost(const Value& value, ValueId id) const {
    if (value.is(Kind::Accumulate)) return is_positional(value.reduction) ? 5 : info(combiner_of(value.reduction)).cost;
    if (value.is(Kind::Iota) || value.is(Kind::Mask)) return 2;
    if (!value.is(Kind::Map)) return 0;
    if (value.is(ScalarOp::Cast) && carrier_of(stage_.values[value.operands[0]].dtype) == value.dtype) return 0;
    const bool fuses = value.is(ScalarOp::Mul) && std::ranges::any_of(stage_.values, [&](const Value& user) {
                         return user.is(Kind::Accumulate) && user.reduction == Reduction::Sum && user.operands[0] == id;
                       });
    return fuses ? 0 : info(value.op).cost;
  }

  /// Of combining the lanes with each other: at the end of a reduction, and throughout a scan.
  double crossing_cost(double operation) const {
    const double each = std::log2(stage_.lanes) * (1 + operation) + stage_.axes[stage_.lane_axis].unroll;
    return each * (stage_.kind == Stage::Kind::Scan ? passes() * 0.75 : stage_.points(~stage_.serial_axes()));
  }

  double direct_cost(const AccessPattern& access, bool may_transpose) const {
    const std::optional<int64_t> stride = stage_.lane_axis < 0 ? 0 : access.strides[stage_.lane_axis];
    if (stride == 1 || (stride == 0 && access.is_store())) return 1;
    if (stride == 0) return 0.5;
    if (stride && std::abs(*stride) <= kLongestShuffledStride) return 1 + static_cast<double>(std::abs(*stride));
    const int partner = access.is_store() ? -1 : access.transposing_axis(stage_.lane_axis);
    if (partner >= 0) {
      const int64_t rows = std::min<int64_t>(stage_.axes[partner].extent, stage_.lanes);
      if (may_transpose || stage_.axes[partner].unroll >= rows) return 3.0 * stage_.lanes / static_cast<double>(rows);
    }
    return 1.5 * stage_.lanes;
  }

  double access_cost(const AccessPattern& access) const {
    const double reuse = access.is_dynamic ? 0 : panel_reuse(stage_, access);
    if (reuse < 2) return direct_cost(access, false);
    const double panel_bytes = stage_.points(stage_.serial_axes()) *
                               static_cast<double>(stage_.step(stage_.lane_axis) * bytes_of(access.dtype));
    const double reading = panel_bytes > 0.8 * static_cast<double>(target_.cache_bytes) ? 3 : 1;
    const double packing = (1 + direct_cost(access, true)) * copies(~access.varies & ~stage_.serial_axes()) / reuse;
    return std::min(reading + packing, direct_cost(access, false) + reading);
  }

  /// Copies of the body run with the lane axis innermost, so a load that the outer ones share stays in a register.
  double operand_registers() const {
    double held = 0;
    double temporaries = 0;
    for (const AccessPattern& access : accesses_) {
      if (access.is_store() || (access.varies & stage_.serial_axes()) == 0) continue;
      const bool is_shared = copies(~access.varies & ~lane_set()) > 1;
      held += is_shared ? copies(access.varies & (lane_set() | ~stage_.serial_axes())) : 1;
    }
    for (size_t id = 0; id < stage_.values.size(); ++id) {
      if ((varies_[id] & stage_.serial_axes()) != 0)
        temporaries += operation_cost(stage_.values[id], static_cast<ValueId>(id));
    }
    return held + std::min(temporaries, target_.vector_registers / 2.0) + (target_.has_fma ? 0 : 1);
  }

  const Stage& stage_;
  const std::vector<AxisSet>& varies_;
  std::vector<AccessPattern> accesses_;
  const Target& target_;
};

/// Remembers the quickest of the mappings that a stage has been given.
class Quickest {
 public:
  void offer(const Stage& stage, double time) {
    if (time < time_)
      std::tie(time_, axes_, lane_axis_, lanes_) = std::tie(time, stage.axes, stage.lane_axis, stage.lanes);
  }
  void apply(Stage& stage) const {
    std::tie(stage.axes, stage.lane_axis, stage.lanes) = std::tie(axes_, lane_axis_, lanes_);
  }

 private:
  double time_ = kNever;
  std::vector<Axis> axes_;
  int lane_axis_ = -1;
  int lanes_ = 1;
};

void start_mapping(Stage& stage, const std::vector<AxisSet>& varies, int lane_axis, int lanes) {
  for (Axis& axis : stage.axes) axis.unroll = 1;
  stage.lane_axis = lane_axis;
  stage.lanes = lanes;
  unroll_tiny_axes(stage, varies);
}

bool may_hold_lanes(const Stage& stage, int axis) {
  return !stage.axes[axis].halo && (stage.kind != Stage::Kind::Scatter || !stage.is_serial(axis));
}

void try_partners(Stage& stage, const SimdModel& model, double penalty, Quickest& quickest) {
  quickest.offer(stage, model.cycles() * penalty);
  for (const int partner : model.partners()) {
    Axis& axis = stage.axes[partner];
    for (const int unroll : {2, 4, 6, 8, 12, 16}) {
      axis.unroll = static_cast<int>(std::min<int64_t>(unroll, axis.extent));
      quickest.offer(stage, model.cycles() * penalty);
      if (unroll >= axis.extent) break;
    }
    axis.unroll = 1;
  }
}

void map_to_simd(Stage& stage, const Tensors& tensors, const Target& target) {
  const std::vector<AxisSet> varies = dependences(stage);
  Quickest quickest;
  start_mapping(stage, varies, -1, 1);
  // Scalar math goes through whole vectors, and its indices are no cheaper, so it must win clearly.
  try_partners(stage, SimdModel(stage, varies, tensors, target), 1.5, quickest);
  for (int axis = stage.rank(); axis-- > 0;) {
    if (!may_hold_lanes(stage, axis)) continue;
    start_mapping(stage, varies, axis, vector_lanes(stage, varies, axis, target));
    const SimdModel model(stage, varies, tensors, target);
    const bool is_scanned = stage.kind == Stage::Kind::Scan && stage.is_serial(axis);
    const int64_t vectors = is_scanned ? 1 : ceil_div(stage.axes[axis].extent, stage.lanes);
    for (const int unroll : {1, 2, 3, 4, 8}) {
      const bool is_reused = stage.kind != Stage::Kind::Map && !stage.is_serial(axis);
      if (unroll > vectors || ((unroll == 3 || unroll == 8) && !is_reused)) continue;
      stage.axes[axis].unroll = unroll;
      try_partners(stage, model, unroll == 3 && vectors != 3 ? 1.03 : 1, quickest);
    }
  }
  quickest.apply(stage);
}

/// Memory transactions, slowed by any part of the GPU that the threads leave idle.
double simt_time(const Stage& stage, const std::vector<AccessPattern>& accesses) {
  constexpr double kThreadsToFill = 1 << 16;
  double transactions = stage.points() / 4;
  for (const AccessPattern& access : accesses) {
    const std::optional<int64_t> stride = stage.lane_axis < 0 ? 0 : access.strides[stage.lane_axis];
    const double sectors = stride ? std::clamp(std::abs(static_cast<double>(*stride)), 0.25, 8.0) : 8;
    transactions +=
        sectors * stage.points((access.varies & stage.serial_axes()) != 0 ? ~AxisSet{0} : ~stage.serial_axes());
  }
  const double threads = stage.points(~stage.serial_axes()) * stage.lanes;
  return (transactions + threads * std::log2(stage.lanes)) / std::min(threads, kThreadsToFill);
}

/// Gives each thread four consecutive elements where that leaves threads enough, and a product a second axis of four.
void unroll_for_simt(Stage& stage, const std::vector<AccessPattern>& accesses) {
  constexpr double kPlenty = 1 << 16;
  constexpr int kWidth = 4;
  const int lane_axis = stage.lane_axis;
  if (lane_axis < 0 || stage.kind > Stage::Kind::Reduce || stage.values.size() > 64) return;
  const int64_t extent = stage.axes[lane_axis].extent;
  const double outputs = stage.points(~stage.serial_axes());
  if (extent % kWidth != 0 || (stage.is_serial(lane_axis) ? extent < kWidth * int64_t{stage.lanes} : outputs < kPlenty))
    return;
  stage.axes[lane_axis].unroll = kWidth;
  for (int axis = stage.parallel; axis-- > 0 && outputs >= kWidth * kPlenty;) {
    const auto is_shared = [&](const AccessPattern& access) {
      return panel_reuse(stage, access) > 1 && !holds(access.varies, axis);
    };
    if (stage.axes[axis].extent % kWidth != 0 || std::ranges::none_of(accesses, is_shared)) continue;
    stage.axes[axis].unroll = kWidth;
    break;
  }
}

void map_to_simt(Stage& stage, const Tensors& tensors, const Target& target) {
  const std::vector<AxisSet> varies = dependences(stage);
  const std::vector<AccessPattern> accesses = access_patterns(stage, tensors, target.warp_threads);
  Quickest quickest;
  const auto offer = [&](int axis, int lanes) {
    start_mapping(stage, varies, axis, lanes);
    quickest.offer(stage, simt_time(stage, accesses));
  };
  if (stage.parallel == 0) offer(-1, 1);
  for (int axis = stage.rank(); axis-- > 0;) {
    if (!may_hold_lanes(stage, axis)) continue;
    const int64_t extent = stage.axes[axis].extent;
    offer(axis, stage.is_serial(axis)
                    ? static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(extent, target.warp_threads)))
                    : 1);
    if (stage.kind == Stage::Kind::Reduce && stage.is_serial(axis) && extent >= int64_t{4} * kGroupThreads)
      offer(axis, kGroupThreads);
  }
  quickest.apply(stage);
  unroll_for_simt(stage, accesses);
}

}  // namespace

void map_axes(Stage& stage, const Tensors& tensors, const Target& target) {
  if (target.is_simt()) {
    map_to_simt(stage, tensors, target);
  } else {
    map_to_simd(stage, tensors, target);
  }
}

}  // namespace tjit::tile
