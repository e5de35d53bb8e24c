#include "core/schedule/simd_model.hpp"

#include <algorithm>
#include <cmath>

#include "core/schedule/footprint.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

/// The cycles until the result of an addition can be used, and so the chains that keep the core busy.
constexpr int kLatency = 4;
constexpr double kOperationsPerCycle = 2;
/// The cycles that a cache line takes if no prefetcher has foreseen it.
constexpr double kLineFromAfar = 4;
/// The most copies along one axis: of a register tile or a transposed block, and of rows that are each summed in lanes.
constexpr int kTallestTile = 16;
constexpr int kMostSummedRows = 8;

double instructions_for(const Stage& stage, ValueId id) {
  const Value& value = stage.values[id];
  constexpr double kPositionalUpdate = 5;
  constexpr double kFromIndices = 2;
  if (value.is(Kind::Accumulate))
    return is_positional(value.reduction) ? kPositionalUpdate : info(combiner_of(value.reduction)).cost;
  if (value.is(Kind::Iota) || value.is(Kind::Mask)) return kFromIndices;
  if (!value.is(Kind::Map) || before_widening(stage, id) != id) return 0;
  const auto sums_it = [&](const Value& user) {
    return user.is(Kind::Accumulate) && user.reduction == Reduction::Sum && user.operands[0] == id;
  };
  const bool joins_its_sum =
      (value.is(ScalarOp::Mul) || value.is(ScalarOp::PairDot)) && std::ranges::any_of(stage.values, sums_it);
  return joins_its_sum ? 0 : info(value.op).cost;
}

}  // namespace

SimdModel::SimdModel(const Stage& stage, const std::vector<AxisSet>& varies, const Tensors& tensors,
                     const Target& target)
    : stage_(stage), varies_(varies), target_(target), accesses_(access_patterns(stage, tensors, stage.lanes)) {
  for (ValueId id = 0; id < std::ssize(stage.values); ++id) costs_.push_back(instructions_for(stage, id));
}

int SimdModel::most_unrolling(int axis) const {
  constexpr int kSharingAShuffle = 4;
  constexpr double kLongStream = 256;
  const int lane_axis = stage_.lane_axis;
  if (axis == lane_axis || stage_.axes[axis].unroll > 1 || stage_.axes[axis].halo || stage_.kind > Stage::Kind::Reduce)
    return 1;
  const bool has_results = stage_.kind == Stage::Kind::Reduce && !stage_.is_serial(axis);
  const int chains = lane_axis < 0 ? 1 : stage_.axes[lane_axis].unroll;
  int most = has_results && !stage_.is_serial(lane_axis) ? std::max(kLatency / chains, 1) : 1;
  for (const AccessPattern& access : accesses_) {
    if (lane_axis >= 0 && access.strides[lane_axis] != 0 && access.transposing_axis(lane_axis) == axis)
      return kTallestTile;
    const bool is_awkward = lane_axis >= 0 && holds(access.varies, lane_axis) && access.strides[lane_axis] != 1;
    if (stage_.kind == Stage::Kind::Map && is_awkward && !holds(access.varies, axis))
      most = std::max(most, kSharingAShuffle);
    const bool is_shared = has_results && is_in_loop(access.varies) && !holds(access.varies, axis);
    if (!is_shared) continue;
    // Along a reduction's own lanes each copy reads its own row, and memory serves one long stream best.
    const double terms = stage_.points(stage_.serial_axes());
    const bool adds_streams =
        terms >= kLongStream &&
        stage_.points(access.varies) < terms * std::min(3.0, static_cast<double>(stage_.axes[axis].extent));
    most = std::max(most, stage_.is_serial(lane_axis) ? (adds_streams ? 1 : kMostSummedRows) : kTallestTile);
  }
  return most;
}

double SimdModel::copies(AxisSet axes) const {
  double count = 1;
  for (int axis = 0; axis < stage_.rank(); ++axis) count *= holds(axes, axis) ? stage_.axes[axis].unroll : 1;
  return count;
}

/// Of a value that varies along `axes`. Along the others it runs once for each pass through the unrolled body.
double SimdModel::executions(AxisSet axes, bool is_in_loop) const {
  if (axes == 0 && !is_in_loop) return 1;
  double count = 1;
  for (int axis = 0; axis < (is_in_loop ? stage_.rank() : stage_.parallel); ++axis) {
    const int64_t vectors = ceil_div(stage_.axes[axis].extent, axis == stage_.lane_axis ? stage_.lanes : 1);
    count *= static_cast<double>(ceil_div(vectors, holds(axes, axis) ? 1 : stage_.axes[axis].unroll));
  }
  return count;
}

double SimdModel::loop_overhead() const {
  constexpr double kForEachPass = 0.4;
  constexpr double kForEachStart = 2;
  const int innermost =
      stage_.is_serial(stage_.lane_axis) || stage_.kind == Stage::Kind::Map ? stage_.lane_axis : stage_.rank() - 1;
  const int64_t trips = innermost < 0 ? 1 : ceil_div(stage_.axes[innermost].extent, stage_.step(innermost));
  return passes() * (kForEachPass + (trips > 1 ? kForEachStart / static_cast<double>(trips) : 0));
}

/// Of combining the lanes with each other: at the end of a reduction, and throughout a scan.
double SimdModel::crossing_cost(double operation) const {
  const double each = std::log2(stage_.lanes) * (1 + operation) + stage_.axes[stage_.lane_axis].unroll;
  return each * (stage_.kind == Stage::Kind::Scan ? passes() * 0.75 : stage_.points(~stage_.serial_axes()));
}

/// Of getting elements that are not consecutive into their lanes, or out of them.
double SimdModel::shuffling_cost(const AccessPattern& access, bool may_transpose) const {
  const std::optional<int64_t> stride = stage_.lane_axis < 0 ? 0 : access.strides[stage_.lane_axis];
  if (stride && (*stride == 0 || *stride == 1)) return 0;
  const double one_by_one = (access.is_store() ? 3.0 : 2.0) * stage_.lanes;
  const int partner = access.transposing_axis(stage_.lane_axis);
  const int64_t unrolled =
      partner < 0 ? 1 : (may_transpose ? stage_.axes[partner].extent : stage_.axes[partner].unroll);
  if (stride && std::abs(*stride) <= kLongestShuffledStride && (!access.is_store() || *stride == unrolled)) {
    return static_cast<double>(std::abs(*stride));
  }
  return unrolled < kFewestTransposed
             ? one_by_one
             : 2.0 * stage_.lanes / static_cast<double>(std::min<int64_t>(unrolled, stage_.lanes));
}

/// A reduction that strides through memory uses only the part of each cache line that its unrolled copies cover.
double SimdModel::walking_cost(const AccessPattern& access) const {
  if (!walks_far(stage_, access)) return 0;
  const double element = bytes_of(access.dtype);
  const double covered = copies(access.varies) * (holds(access.varies, stage_.lane_axis) ? stage_.lanes : 1) * element;
  return kLineFromAfar * (1 + covered / kCacheLineBytes / 4) / copies(access.varies);
}

/// Whether the unrolled copies read more rows at once, a whole number of pages apart, than a cache set can hold.
bool SimdModel::crowds_one_set(const AccessPattern& access) const {
  constexpr int kWays = 8;
  constexpr int64_t kPageBytes = 4096;
  for (int axis = 0; axis < stage_.parallel; ++axis) {
    const int64_t bytes = access.strides[axis].value_or(0) * bytes_of(access.dtype);
    if (stage_.axes[axis].unroll > kWays && bytes != 0 && bytes % kPageBytes == 0) return true;
  }
  return false;
}

SimdModel::Cost SimdModel::access_cost(const AccessPattern& access) const {
  const bool is_broadcast = !access.is_store() && !holds(access.varies, stage_.lane_axis);
  const Cost direct{(is_broadcast ? 0.5 : 1) * (crowds_one_set(access) ? 2 : 1) + walking_cost(access),
                    shuffling_cost(access, false)};
  const double reuse = access.is_dynamic ? 0 : panel_reuse(stage_, access);
  if (reuse < 2) return direct;
  const double panel_bytes =
      stage_.points(stage_.serial_axes()) * static_cast<double>(stage_.step(stage_.lane_axis) * bytes_of(access.dtype));
  constexpr double kOverflowing = 0.8;
  constexpr double kFromNextCache = 3;
  const double reading = panel_bytes > kOverflowing * static_cast<double>(target_.cache_bytes) ? kFromNextCache : 1;
  // A transposing copy of what is not in the cache waits for each line.
  const bool is_far = stage_.points(access.varies) * bytes_of(access.dtype) > static_cast<double>(target_.cache_bytes);
  const double packing = access.is_fixed ? 0
                                         : (2 + shuffling_cost(access, true) * (is_far ? kLineFromAfar : 1)) *
                                               copies(~access.varies & ~stage_.serial_axes()) / reuse;
  return {reading, std::min(packing, direct.overlapped + direct.added - 1)};
}

/// Copies of the body run with the lane axis innermost, so a load that the outer ones share stays in a register.
double SimdModel::operand_registers() const {
  double held = 0;
  for (const AccessPattern& access : accesses_) {
    if (access.is_store() || !is_in_loop(access.varies)) continue;
    const bool is_shared = copies(~access.varies & ~lane_set()) > 1;
    held += is_shared ? copies(access.varies & (lane_set() | ~stage_.serial_axes())) : 1;
  }
  double temporaries = 0;
  for (size_t id = 0; id < costs_.size(); ++id) temporaries += is_in_loop(varies_[id]) ? costs_[id] : 0;
  return held + std::min(temporaries, target_.vector_registers / 2.0) + (target_.has_fma ? 0 : 1);
}

/// The instructions after a long loop run seldom, so their bulk counts for less.
double SimdModel::weight_in_code(AxisSet axes) const {
  constexpr double kLongLoop = 64;
  constexpr double kAfterTheLoop = 0.2;
  return stage_.points(stage_.serial_axes()) >= kLongLoop && !is_in_loop(axes) ? kAfterTheLoop : 1;
}

void SimdModel::add_values(Totals& totals) const {
  // A costlier operation is a call, which takes no more code than this.
  constexpr double kLongestInlined = 30;
  for (size_t id = 0; id < costs_.size(); ++id) {
    const Value& value = stage_.values[id];
    const AxisSet axes = varies_[id] | (value.is(Kind::Accumulate) ? stage_.serial_axes() : 0);
    totals.arithmetic += executions(axes, is_in_loop(axes)) * costs_[id] / kOperationsPerCycle;
    totals.instructions += copies(axes) * std::min(costs_[id], kLongestInlined) * weight_in_code(axes);
    if (!value.is(Kind::Accumulate)) continue;
    totals.accumulators +=
        copies(axes & (~stage_.serial_axes() | lane_set())) * (is_positional(value.reduction) ? 2 : 1);
    totals.latency = passes() * copies(stage_.serial_axes() & ~lane_set()) * kLatency;
    if (stage_.is_serial(stage_.lane_axis)) totals.arithmetic += crossing_cost(costs_[id]);
  }
}

void SimdModel::add_accesses(Totals& totals) const {
  constexpr double kLongestShuffle = 4;
  for (const AccessPattern& access : accesses_) {
    const Cost cost = access_cost(access);
    const double count = executions(access.varies, is_in_loop(access.varies));
    totals.memory += count * cost.overlapped;
    totals.shuffling += count * cost.added;
    totals.instructions +=
        copies(access.varies) * (1 + 2 * std::min(cost.added, kLongestShuffle)) * weight_in_code(access.varies);
  }
}

double SimdModel::cycles() const {
  constexpr double kMostInstructions = 1200;
  constexpr double kHidesItsLoop = 100;
  constexpr double kMemoryNotOverlapped = 0.15;
  Totals totals;
  add_values(totals);
  const bool spills = totals.accumulators > 0 && totals.accumulators + operand_registers() > target_.vector_registers;
  if (spills && copies(~AxisSet{0}) > 1) return INFINITY;
  add_accesses(totals);
  const bool hides_loop = stage_.kind == Stage::Kind::Map && totals.instructions > kHidesItsLoop;
  const double running = std::max({totals.arithmetic, totals.memory, totals.latency}) +
                         kMemoryNotOverlapped * totals.memory + totals.shuffling + (hides_loop ? 0 : loop_overhead());
  // Code takes time to compile and to fetch, so unrolling must gain more the larger it makes the body.
  const double bulk = totals.instructions / kMostInstructions;
  return running * (1 + bulk * bulk) + totals.instructions / kOperationsPerCycle;
}

}  // namespace tjit::tile
