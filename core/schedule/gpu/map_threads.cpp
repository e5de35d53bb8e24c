#include "core/schedule/gpu/map_threads.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/gpu/vector_width.hpp"
#include "core/schedule/map_axes.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

using Kind = Value::Kind;

constexpr int kUsualTeam = 256;

/// These bound the unrolled body, and with it registers and compile time.
constexpr double kMostOperations = 1024;
constexpr int kMostSums = 32;
constexpr int kHeldElements = 32;
constexpr int kSectorElements = 8;

int power_of_two_from(int64_t count, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(count, most)));
}

class ThreadMapper {
 public:
  ThreadMapper(Stage& stage, const Tensors& tensors, const Target& target)
      : stage_(stage),
        target_(target),
        varies_(dependences(stage)),
        accesses_(access_patterns(stage, tensors, target.warp_threads)) {
    auto store = stage.stores.begin();
    for (const AccessPattern& access : accesses_) {
      const Value* load = access.is_store() ? nullptr : &stage.values[access.value];
      const Tensor& tensor = tensors[load != nullptr ? load->tensor : store->tensor];
      const Indices& indices = load != nullptr ? load->indices : store++->indices;
      std::vector<int>& widths = widths_.emplace_back();
      for (int axis = 0; axis < stage.rank(); ++axis)
        widths.push_back(holds(access.varies, axis)
                             ? vector_width(stage, tensor, indices, load != nullptr ? load->region : Region(), axis)
                             : 1);
    }
  }

  void run() {
    choose_lane_axis();
    if (stage_.lane_axis < 0) return;
    unroll_tiny_axes(stage_, varies_);
    if (stage_.kind == Stage::Kind::Scan && stage_.parallel < stage_.rank()) spread_scan();
    if (stage_.kind == Stage::Kind::Map || stage_.kind == Stage::Kind::Reduce) choose_runs();
    if (stage_.kind == Stage::Kind::Reduce && stage_.parallel < stage_.rank()) {
      while (share_more()) {
      }
      stage_.is_serial(stage_.lane_axis) ? spread_along_rows() : spread_down_columns();
      unroll_loop();
    }
    for (int axis = 0; axis < stage_.parallel; ++axis) {
      Axis& own = stage_.axes[axis];
      if (own.threads == 1) own.run = own.unroll;
    }
  }

 private:
  Axis& lanes() { return stage_.axes[stage_.lane_axis]; }
  bool is_in_loop(AxisSet varies) const { return (varies & stage_.serial_axes()) != 0; }
  double executions(const AccessPattern& access) const {
    return stage_.points(is_in_loop(access.varies) ? ~AxisSet{0} : ~stage_.serial_axes());
  }
  /// Enough threads to hide the wait for memory.
  double plenty() const { return 1024.0 * target_.processors; }

  double copies(AxisSet axes) const {
    double count = 1;
    for (int axis = 0; axis < stage_.rank(); ++axis) count *= holds(axes, axis) ? stage_.axes[axis].unroll : 1;
    return count;
  }
  /// The threads that there would be if none shared a sum.
  double patches() const { return stage_.points(~stage_.serial_axes()) / copies(~stage_.serial_axes()); }

  double sum_bytes() const {
    double bytes = 0;
    for (const Value& value : stage_.values) {
      if (!value.is(Kind::Accumulate)) continue;
      for (const ValueId operand : value.operands) bytes += std::max(bytes_of(stage_.values[operand].dtype), 4);
    }
    return bytes;
  }

  /// The instructions in the unrolled body, or in its loop.
  double operations(bool only_in_loop) const {
    constexpr int kLoadCost = 4;
    double total = 0;
    for (size_t id = 0; id < stage_.values.size(); ++id) {
      const Value& value = stage_.values[id];
      const AxisSet varies = value.is(Kind::Accumulate) ? varies_[id] | stage_.serial_axes() : varies_[id];
      if (!only_in_loop || is_in_loop(varies))
        total += copies(varies) * (value.is(Kind::Load) && only_in_loop ? kLoadCost : 1);
    }
    return total;
  }

  /// The cache lines that warps touch with their lanes along an axis, and their exchanges.
  double transactions(int axis) const {
    constexpr double kReuseInRegisters = 8;
    constexpr double kStrideOfGather = 8;
    const double warp = target_.warp_threads;
    const auto extent = static_cast<double>(stage_.axes[axis].extent);
    const double sharing = stage_.is_serial(axis) ? std::clamp(extent / 4, 2.0, 8.0) : 1;
    double total = stage_.points(~stage_.serial_axes()) * sharing * std::log2(sharing) * 2;
    for (size_t number = 0; number < accesses_.size(); ++number) {
      const AccessPattern& access = accesses_[number];
      const double stride =
          access.strides[axis] ? std::abs(static_cast<double>(*access.strides[axis])) : kStrideOfGather;
      const double lines = std::max(1.0, std::min(stride, warp) / *std::ranges::max_element(widths_[number]));
      const double reuse = is_in_loop(access.varies)
                               ? std::min(executions(access) / stage_.points(access.varies), kReuseInRegisters)
                               : 1;
      total += executions(access) / reuse * (stride > 1 ? std::max(lines, 2.0) : 1) * (access.is_store() ? 1.5 : 1);
    }
    // Lanes that run off the end of a short axis go on along another.
    return total * (extent <= kTinyExtent ? warp : std::max(1.0, (stage_.is_serial(axis) ? 16 : 8) / extent));
  }

  void choose_lane_axis() {
    stage_.lane_axis = -1;
    for (int axis = stage_.rank(); axis-- > 0;) {
      if (stage_.kind == Stage::Kind::Scatter && stage_.is_serial(axis)) continue;
      if (stage_.lane_axis < 0 || transactions(axis) < transactions(stage_.lane_axis)) stage_.lane_axis = axis;
    }
  }

  /// The widest vector that suits all of the accesses that matter, if any has one.
  int width_along(int axis) const {
    int least = kVectorBytes;
    int most = 1;
    for (size_t number = 0; number < accesses_.size(); ++number) {
      const int width = widths_[number][axis];
      if (width == 1 || executions(accesses_[number]) * 16 < stage_.points()) continue;
      least = std::min(least, width);
      most = std::max(most, width);
    }
    return std::min(most, std::max(least, 4));
  }

  void choose_runs() {
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      if (axis != stage_.lane_axis && axis != std::max(stage_.parallel, stage_.rank() - 1)) continue;
      Axis& own = stage_.axes[axis];
      own.unroll = width_along(axis);
      // Threads that each have one element are quickest through a small map.
      const auto is_too_coarse = [&] {
        return !stage_.is_serial(axis) && stage_.points() / copies(~AxisSet{0}) < plenty() / 16;
      };
      while (own.unroll > 1 && (operations(false) > kMostOperations || is_too_coarse())) own.unroll /= 2;
      own.run = own.unroll;
    }
  }

  /// A thread takes a run of the scanned axis at a time, which spreads the exchanges and has several loads in flight.
  void spread_scan() {
    Axis& scanned = stage_.axes.back();
    const int threads = stage_.is_serial(stage_.lane_axis) ? target_.warp_threads : deepen_columns();
    int run = operations(false) * 8 <= kMostOperations ? 8 : 1;
    if (threads > 1 && !stage_.is_serial(stage_.lane_axis)) {
      while (run * lanes().run < 2 * kHeldElements && operations(false) * 2 * run <= kMostOperations) run *= 2;
    }
    scanned.unroll = scanned.run = power_of_two_from(ceil_div(scanned.extent, threads), run);
    scanned.threads = power_of_two_from(ceil_div(scanned.extent, scanned.run), threads);
  }

  /// If long columns are too few to fill the GPU, a warp takes some of them, at least a sector wide, and is several
  /// threads deep. Gives that depth.
  int deepen_columns() {
    constexpr int64_t kLongColumn = 256;
    constexpr int kSectorBytes = 32;
    if (patches() * 2 >= plenty() || stage_.axes.back().extent < kLongColumn) return 1;
    const int run = lanes().unroll = lanes().run = std::min(width_along(stage_.lane_axis), kSectorElements);
    const int wanted = power_of_two_from(std::llround(plenty() / 10 / patches()), target_.warp_threads);
    const int in_sector = kSectorBytes / run / bytes_of(stage_.values[stage_.stores[0].value].dtype);
    lanes().threads =
        power_of_two_from(ceil_div(lanes().extent, run), std::max(target_.warp_threads / wanted, in_sector));
    return target_.warp_threads / lanes().threads;
  }

  /// Doubles the unrolling of the parallel axis whose copies share most of the loop, if that is worth the registers.
  bool share_more() {
    const double sums = sum_bytes() / 4 * copies(~stage_.serial_axes());
    const double most_threads = patches() * std::clamp(stage_.points(stage_.serial_axes()) / 16, 1.0, 1.0 * kUsualTeam);
    if (2 * sums > kMostSums || most_threads < plenty()) return false;
    double least = 2 * 0.85 * operations(true);
    int best = -1;
    for (int axis = stage_.parallel; axis-- > 0;) {
      int& unroll = stage_.axes[axis].unroll;
      unroll *= 2;
      if (unroll <= stage_.axes[axis].extent && operations(true) < least && operations(false) <= kMostOperations)
        std::tie(least, best) = std::pair(operations(true), axis);
      unroll /= 2;
    }
    if (best >= 0) stage_.axes[best].unroll *= 2;
    return best >= 0;
  }

  /// The longest serial axis that the lanes are not on, or -1.
  int shared_axis() const {
    int longest = -1;
    for (int axis = stage_.parallel; axis < stage_.rank(); ++axis) {
      if (axis != stage_.lane_axis && (longest < 0 || stage_.axes[axis].extent > stage_.axes[longest].extent))
        longest = axis;
    }
    return longest;
  }

  /// Puts threads along a serial axis until the GPU has `wanted`, or each would have fewer than `least` runs.
  void add_threads(int axis, double wanted, int64_t least, int largest_team) {
    Axis& own = stage_.axes[axis];
    while (patches() * stage_.threads(stage_.serial_axes()) < wanted && stage_.threads() < largest_team &&
           ceil_div(own.extent, int64_t{own.run} * own.threads) >= 2 * least)
      own.threads *= 2;
  }

  /// Few enough threads for each row that their exchanges cost little, and enough to hold it in their registers.
  void spread_along_rows() {
    const int64_t runs = lanes().extent / lanes().run;
    lanes().threads =
        std::max(power_of_two_from(runs, 8), power_of_two_from(ceil_div(lanes().extent, kHeldElements), kLargestTeam));
    // A thread asks for all that it holds at once, so a few warps keep a processor's memory busy.
    add_threads(stage_.lane_axis, plenty() / 8, 1, kUsualTeam);
    add_threads(stage_.lane_axis, plenty(), 8, kLargestTeam);
    if (const int other = shared_axis(); other >= 0) add_threads(other, plenty(), 1, kLargestTeam);
  }

  /// A team is a few neighbouring columns deep: narrow enough to give each processor a team, down to one sector of
  /// memory.
  void spread_down_columns() {
    constexpr double kMostPostedBytes = 16 << 10;
    const int axis = shared_axis();
    if (patches() * 2 > plenty() || stage_.axes[axis].extent < 8 * stage_.axes[axis].run) return;
    int& across = lanes().threads;
    const bool streams = std::ranges::any_of(accesses_, [&](const AccessPattern& access) {
      return is_in_loop(access.varies) && holds(access.varies, stage_.lane_axis);
    });
    across =
        power_of_two_from(ceil_div(lanes().extent, lanes().unroll), streams ? target_.warp_threads : kSectorElements);
    while (across * lanes().unroll > kSectorElements && across > 1 && patches() / across < 0.9 * target_.processors)
      across /= 2;
    const double posted = copies(~stage_.serial_axes()) * across * sum_bytes();
    const auto most_warps =
        static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::max(kMostPostedBytes / posted, 1.0))));
    add_threads(axis, plenty(), 2, std::min(kUsualTeam, most_warps * target_.warp_threads));
    add_threads(axis, plenty(), 8, std::min(kLargestTeam, most_warps * target_.warp_threads));
  }

  /// All of a short loop, whose loads then are in flight together and can stay in registers; or a few steps of a long
  /// one.
  void unroll_loop() {
    constexpr double kMostLoaded = 96;
    const int axis = stage_.is_serial(stage_.lane_axis) ? stage_.lane_axis : shared_axis();
    Axis& own = stage_.axes[axis];
    const auto fits = [&] {
      double loaded = 0;
      for (const AccessPattern& access : accesses_)
        loaded += is_in_loop(access.varies) ? copies(access.varies) * std::max(bytes_of(access.dtype), 4) / 4 : 0;
      return loaded <= kMostLoaded && operations(false) <= kMostOperations;
    };
    const int64_t runs = ceil_div(own.extent, int64_t{own.run} * own.threads);
    own.unroll = static_cast<int>(std::min<int64_t>(runs, kMostLoaded + 1)) * own.run;
    if (fits()) return;
    own.unroll = kHeldElements;
    while (own.unroll > own.run && !fits()) own.unroll /= 2;
  }

  Stage& stage_;
  const Target& target_;
  std::vector<AxisSet> varies_;
  std::vector<AccessPattern> accesses_;
  std::vector<std::vector<int>> widths_;  ///< By access and axis.
};

}  // namespace

void map_threads(Stage& stage, const Tensors& tensors, const Target& target) {
  ThreadMapper(stage, tensors, target).run();
}

}  // namespace tjit::tile
