#include "core/schedule/map_axes.hpp"

#include <algorithm>
#include <limits>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/restructure.hpp"
#include "core/schedule/simd_model.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;
constexpr double kNever = std::numeric_limits<double>::infinity();

/// As many lanes as fill a register with the widest value that varies along them.
int vector_lanes(const Stage& stage, const std::vector<AxisSet>& varies, int axis, const Target& target) {
  int widest = bytes_of(DType::F32);
  for (size_t id = 0; id < stage.values.size(); ++id) {
    const Value& value = stage.values[id];
    if (holds(varies[id], axis) || value.is(Kind::Accumulate)) widest = std::max(widest, bytes_of(value.dtype));
    // Each lane of an argmax keeps its best term too, even where all terms are the same.
    if (value.is(Kind::Accumulate)) widest = std::max(widest, bytes_of(stage.values[value.operands[0]].dtype));
  }
  for (const Store& store : stage.stores)
    widest = std::max(widest, stage.is_serial(axis) ? 0 : bytes_of(stage.values[store.value].dtype));
  return target.vector_bytes / widest;
}

/// Whether the stage is a scatter whose positions, read from memory, change along an axis.
bool scatters_along(const Stage& stage, const std::vector<AxisSet>& varies, int axis) {
  bool changes = false;
  for (const Index& index : stage.stores[0].indices)
    index.for_each_atom(
        [&](const Atom& atom) { changes |= atom.id >= kFirstDynamic && holds(varies[atom.id - kFirstDynamic], axis); });
  return changes;
}

/// Remembers the quickest of the mappings that a stage has been given.
class Quickest {
 public:
  void offer(const Stage& stage, double time) {
    // If every mapping runs out of registers, the first stands.
    if (time < time_ || axes_.empty())
      std::tie(time_, axes_, lane_axis_, lanes_) = std::tie(time, stage.axes, stage.lane_axis, stage.lanes);
  }
  double apply(Stage& stage) const {
    std::tie(stage.axes, stage.lane_axis, stage.lanes) = std::tie(axes_, lane_axis_, lanes_);
    return time_;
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

bool may_hold_lanes(const Stage& stage, const std::vector<AxisSet>& varies, int axis) {
  if (stage.axes[axis].halo || scatters_along(stage, varies, axis)) return false;
  return stage.kind != Stage::Kind::Scatter || (!stage.is_serial(axis) && stage.axes[axis].extent > kTinyExtent);
}

/// With lanes along its sums, a product needs both of its other axes unrolled to share its loads.
void try_second_partner(Stage& stage, const SimdModel& model, int first, double penalty, Quickest& quickest) {
  for (int second = 0; second < first; ++second) {
    const int64_t most = std::min<int64_t>(model.most_unrolling(second), stage.axes[second].extent);
    for (int unroll = 2; unroll <= most; ++unroll) {
      stage.axes[second].unroll = unroll;
      quickest.offer(stage, model.cycles() * penalty);
      stage.axes[second].unroll = 1;
    }
  }
}

/// Tries the stage as it is, with each other axis unrolled too, and with its small window, if it has one, unrolled
/// whole.
void try_partners(Stage& stage, const SimdModel& model, double penalty, Quickest& quickest) {
  constexpr double kLargestWindow = 49;
  quickest.offer(stage, model.cycles() * penalty);
  const std::vector<Axis> plain = stage.axes;
  for (int partner = stage.rank(); partner-- > 0;) {
    const int64_t most = std::min<int64_t>(model.most_unrolling(partner), plain[partner].extent);
    for (const int64_t unroll : std::initializer_list<int64_t>{2, 4, 6, 7, 8, 12, 14, most}) {
      // Multiples of 7 are for the images that they divide, such as 56 x 56.
      if (unroll > most || unroll == 1 || (unroll % 7 == 0 && plain[partner].extent % unroll != 0)) continue;
      stage.axes[partner].unroll = static_cast<int>(unroll);
      quickest.offer(stage, model.cycles() * penalty);
      if (stage.is_serial(stage.lane_axis)) try_second_partner(stage, model, partner, penalty, quickest);
    }
    stage.axes[partner] = plain[partner];
  }
  if (stage.kind != Stage::Kind::Reduce || stage.is_serial(stage.lane_axis) ||
      stage.points(stage.serial_axes()) > kLargestWindow)
    return;
  for (int axis = stage.parallel; axis < stage.rank(); ++axis)
    stage.axes[axis].unroll = static_cast<int>(plain[axis].extent);
  quickest.offer(stage, model.cycles() * penalty);
  stage.axes = plain;
}

/// Tries each useful number of vectors along the lane axis.
void try_vector_counts(Stage& stage, const SimdModel& model, Quickest& quickest) {
  // Three seldom divide a row, so a power of two wins a close call.
  constexpr double kOddPenalty = 1.03;
  const int axis = stage.lane_axis;
  const bool is_scanned = stage.kind == Stage::Kind::Scan && stage.is_serial(axis);
  const bool is_reused = stage.kind != Stage::Kind::Map && !stage.is_serial(axis);
  const int64_t vectors = is_scanned ? 1 : ceil_div(stage.axes[axis].extent, stage.lanes);
  for (const int unroll : {1, 2, 3, 4, 8}) {
    if (unroll > vectors || ((unroll == 3 || unroll == 8) && !is_reused)) continue;
    stage.axes[axis].unroll = unroll;
    try_partners(stage, model, unroll == 3 && vectors != 3 ? kOddPenalty : 1, quickest);
  }
}

/// Several updates are read before any is written, since a load may have to wait for the address of an earlier store.
void unroll_scatter_turns(Stage& stage, const std::vector<AxisSet>& varies) {
  constexpr size_t kShortBody = 16;
  constexpr int64_t kShortTurnsAtOnce = 8;
  const int turns = stage.rank() - 1;
  if (!stage.is_serial(turns) || !scatters_along(stage, varies, turns) || !stage.stores[0].region.is_everywhere())
    return;
  const bool is_short = stage.lane_axis < 0 && stage.values.size() < kShortBody;
  stage.axes[turns].unroll = static_cast<int>(std::min(is_short ? kShortTurnsAtOnce : 2, stage.axes[turns].extent));
}

/// The map that is left of a reduction when its loops are skipped.
Stage without_loops(Stage stage) {
  for (Value& value : stage.values) {
    if (value.is(Kind::Accumulate)) value = {.dtype = value.dtype};
  }
  stage.kind = Stage::Kind::Map;
  return with_axes(stage, {stage.axes.begin(), stage.axes.begin() + stage.parallel}, stage.parallel, stage.variables());
}

}  // namespace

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
    if (scatters_along(stage, varies, axis)) continue;
    if (!gains || copies * extent > kTinyExtent * kTinyExtent) continue;
    copies *= extent;
    stage.axes[axis].unroll = static_cast<int>(extent);
  }
}

double map_axes(Stage& stage, const Tensors& tensors, const Target& target) {
  if (stage.rarely_loops()) {
    Stage usual = without_loops(stage);
    const double time = map_axes(usual, tensors, target);
    std::ranges::copy(usual.axes, stage.axes.begin());
    std::tie(stage.lane_axis, stage.lanes) = std::tie(usual.lane_axis, usual.lanes);
    return time;
  }
  const std::vector<AxisSet> varies = dependences(stage);
  Quickest quickest;
  start_mapping(stage, varies, -1, 1);
  // Scalar math goes through whole vectors, and its indices are no cheaper, so it must win clearly.
  constexpr double kScalarPenalty = 1.5;
  try_partners(stage, SimdModel(stage, varies, tensors, target), kScalarPenalty, quickest);
  for (int axis = stage.rank(); axis-- > 0;) {
    if (!may_hold_lanes(stage, varies, axis)) continue;
    start_mapping(stage, varies, axis, vector_lanes(stage, varies, axis, target));
    try_vector_counts(stage, SimdModel(stage, varies, tensors, target), quickest);
  }
  const double time = quickest.apply(stage);
  unroll_scatter_turns(stage, varies);
  return time;
}

}  // namespace tjit::tile
