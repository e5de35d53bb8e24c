#include "core/schedule/gpu/size_groups.hpp"

#include <algorithm>
#include <bit>

#include "core/schedule/access_pattern.hpp"
#include "core/schedule/footprint.hpp"
#include "core/schedule/gpu/map_threads.hpp"
#include "core/schedule/gpu/vector_width.hpp"
#include "core/schedule/normalise_axes.hpp"
#include "core/schedule/stage_copy.hpp"
#include "core/support/backwards.hpp"
#include "core/support/math.hpp"

namespace tjit::tile {
namespace {

constexpr int kLeastThreads = 64;
constexpr int kUsualThreads = 256;
constexpr int64_t kTurnedSide = 64;

void take_runs(Axis& axis, int run) {
  axis.threads = 1;
  axis.unroll = axis.run = run;
}

class GroupSizer {
 public:
  GroupSizer(Kernel& kernel, Tensors& tensors, const Target& target)
      : kernel_(kernel), tensors_(tensors), target_(target) {}

  void run() {
    const bool is_stencil = std::ranges::any_of(kernel_.stages, [](const Stage& stage) {
      return std::ranges::any_of(stage.axes, [](const Axis& axis) { return axis.halo.has_value(); });
    });
    if (is_stencil) {
      size_stencil();
    } else if (kernel_.stages.size() > 1) {
      follow_rows();
      size_for_stages();
    } else if (!turn_in_scratch()) {
      deal();
    }
  }

 private:
  int largest_team() const {
    return std::ranges::max_element(kernel_.stages, {}, [](const Stage& stage) { return stage.threads(); })->threads();
  }
  bool has_groups_to_spare() const { return kernel_.items() >= 2 * int64_t{target_.processors}; }

  /// A map that fusion is done with needs no rows. Without them it may have vectors, or else several scalars in flight.
  void remap_alone(Stage& stage) const {
    const auto remap = [&](Stage joined) {
      for (Axis& axis : joined.axes) axis = {axis.extent};
      map_threads(stage = std::move(joined), tensors_, target_);
    };
    remap(with_longer_rows(stage, tensors_));
    constexpr int kScalarsInFlight = 4;
    const bool is_large = stage.points() >= 4096.0 * target_.processors && stage.values.size() <= 128;
    const bool is_unrolled = std::ranges::any_of(stage.axes, [](const Axis& axis) { return axis.unroll > 1; });
    if (!is_large || is_unrolled || stage.lane_axis + 1 < stage.rank()) return;
    Shape shape;
    for (const Axis& axis : stage.axes) shape.push_back(axis.extent);
    remap(with_axes(stage, {{element_count(shape)}}, 1, unflatten(Index::variable(0, element_count(shape)), shape)));
    Axis& axis = stage.axes[0];
    if (axis.run > 1) return;
    axis.threads = target_.warp_threads;
    axis.unroll = kScalarsInFlight;
  }

  /// One stage needs no tiles, so no thread is lost at their edges.
  void deal() {
    Stage& stage = kernel_.stages[0];
    if (stage.kind == Stage::Kind::Map && stage.rank() > 0) remap_alone(stage);
    int64_t steps = 1;
    for (int axis = 0; axis < stage.parallel; ++axis) {
      steps *= ceil_div(stage.axes[axis].extent, stage.step(axis));
      stage.axes[axis].grid = -1;
    }
    kernel_.is_dealt = true;
    kernel_.threads = std::max(kUsualThreads, stage.threads());
    kernel_.grid = {{steps, kernel_.threads / stage.threads()}};
    while (kernel_.threads > std::max(kLeastThreads, stage.threads()) && !has_groups_to_spare()) {
      kernel_.threads /= 2;
      kernel_.grid[0].tile /= 2;
    }
  }

  /// A map over rows that a reduction holds in registers gives each thread the same elements.
  void follow_rows() {
    for (const Stage& sum : backwards(kernel_.stages)) {
      if (sum.kind != Stage::Kind::Reduce || !sum.is_serial(sum.lane_axis)) continue;
      const Axis& row = sum.axes[sum.lane_axis];
      for (Stage& map : kernel_.stages) {
        constexpr size_t kMostOperations = 1536;
        if (map.kind != Stage::Kind::Map || map.lane_axis < 0 || map.values.size() * row.unroll > kMostOperations)
          continue;
        Axis& own = map.axes[map.lane_axis];
        if (own.grid < 0 && own.extent == row.extent) own = row;
      }
    }
  }

  int64_t busy_threads(const Stage& stage) const {
    int64_t threads = stage.threads();
    for (int axis = 0; axis < stage.parallel; ++axis)
      threads *= ceil_div(tile_extent(kernel_, stage.axes[axis]), stage.step(axis));
    return threads;
  }

  /// Doubles a tile while that is wanted, and the local tensors leave room for other groups.
  void grow(int grid, const std::function<bool()>& is_wanted) {
    grow_tile(kernel_, grid, is_wanted, [&] { return local_bytes(kernel_, tensors_) <= target_.cache_bytes; });
  }

  void size_for_stages() {
    set_least_group_tiles(kernel_);
    const Stage& heaviest = *std::ranges::max_element(kernel_.stages, {}, &Stage::work);
    const int wanted = std::max(kUsualThreads / 2, largest_team());
    const auto wants_more = [&] {
      const auto is_short = [&](const Stage& stage) {
        return stage.work() * 16 >= heaviest.work() && busy_threads(stage) < wanted;
      };
      return kernel_.items() > target_.max_items ||
             (has_groups_to_spare() && std::ranges::any_of(kernel_.stages, is_short));
    };
    if (heaviest.lane_axis >= 0 && heaviest.axes[heaviest.lane_axis].grid >= 0)
      grow(heaviest.axes[heaviest.lane_axis].grid, wants_more);
    for (int grid = static_cast<int>(kernel_.grid.size()); grid-- > 0;) grow(grid, wants_more);

    int64_t busiest = kLeastThreads;
    for (const Stage& stage : kernel_.stages) busiest = std::max(busiest, busy_threads(stage));
    const int64_t most = has_groups_to_spare() ? kUsualThreads : 2 * kUsualThreads;
    kernel_.threads = std::max(largest_team(), static_cast<int>(std::bit_ceil<uint64_t>(std::min(busiest, most))));
  }

  /// Neighbouring threads take neighbouring elements, which lie in different banks. Each takes a few rows, to share
  /// loads.
  void size_stencil() {
    const int last = static_cast<int>(kernel_.grid.size()) - 1;
    constexpr int kRowsEach = 4;
    constexpr int64_t kWidth = 128;
    for (Stage& stage : kernel_.stages) {
      for (Axis& axis : stage.axes) {
        if (axis.grid == last && axis.threads == 1) take_runs(axis, 1);
      }
    }
    set_least_tiles(kernel_);
    const auto grow_to = [&](int grid, int64_t size) {
      grow(grid, [&] {
        return kernel_.grid[grid].tile < size && (kernel_.grid[grid].tile < size / 4 || has_groups_to_spare());
      });
    };
    grow_to(last, last == 0 ? 16 * kWidth : kWidth / 2);
    for (int grid = last; grid-- > 0;)
      grow(grid, [&] { return has_groups_to_spare() && local_bytes(kernel_, tensors_) * 2 <= target_.cache_bytes; });
    grow_to(last, kWidth);
    kernel_.threads = std::max(kUsualThreads, largest_team());
    if (last == 0) return;
    const GridAxis& upright = kernel_.grid[last - 1];
    if (upright.tile % kRowsEach != 0 || (upright.extent - 1) % upright.tile + 1 < kRowsEach) return;
    for (Stage& stage : kernel_.stages) {
      const int axis = stage.axis_on(last - 1);
      if (axis >= 0 && stage.step(axis) == 1 && stage.kind == Stage::Kind::Map && stage.values.size() <= 64)
        take_runs(stage.axes[axis], kRowsEach);
    }
  }

  /// If a large map reads across the lanes, a stage ahead of it reads each square tile along the other axis instead.
  bool turn_in_scratch() {
    constexpr int64_t kLeastSide = 16;
    constexpr double kLeastPoints = 1 << 16;
    const Stage& map = kernel_.stages[0];
    const int lane_axis = map.lane_axis;
    if (map.kind != Stage::Kind::Map || map.points() < kLeastPoints || map.axes[lane_axis].extent < kLeastSide)
      return false;
    for (const AccessPattern& access : access_patterns(map, tensors_, target_.warp_threads)) {
      const int other = access.is_store() || access.is_dynamic ? -1 : access.transposing_axis(lane_axis);
      if (other < 0 || map.axes[other].extent < kLeastSide ||
          std::abs(access.strides[lane_axis].value_or(0)) < kLeastSide || map.points(access.varies) < map.points())
        continue;
      turn(access.value, other);
      return true;
    }
    return false;
  }

  void turn(ValueId id, int other) {
    Stage& map = kernel_.stages[0];
    const Value load = map.values[id];
    const int lane_axis = map.lane_axis;
    Stage filler{.axes = map.axes, .parallel = map.parallel, .lane_axis = other};
    Indices indices = map.variables();
    move_to_end(indices, other);
    Shape shape;
    for (const Index& index : indices) shape.push_back(index.range().high + 1);
    tensors_.push_back({.type = {load.dtype, shape}, .is_local = true, .is_turned = true});
    const auto local = static_cast<TensorId>(tensors_.size()) - 1;
    filler.values = {load};
    filler.stores = {{local, indices, 0}};
    map.values[id] = {.kind = Value::Kind::Load, .dtype = load.dtype, .tensor = local, .indices = indices};

    const int width = std::min(vector_width(map, tensors_[load.tensor], load.indices, {}, other), 8);
    for (int axis = 0; axis < map.rank(); ++axis) {
      take_runs(filler.axes[axis], axis == other ? width : axis == lane_axis ? 4 : 1);
      take_runs(map.axes[axis], axis == lane_axis ? std::min(map.axes[axis].run, 8) : 1);
      const int64_t side = std::min<int64_t>(kTurnedSide, round_up(map.axes[axis].extent, 8));
      kernel_.grid[map.axes[axis].grid].tile = axis == lane_axis || axis == other ? side : 1;
    }
    kernel_.stages.insert(kernel_.stages.begin(), std::move(filler));
    kernel_.threads = kUsualThreads;
  }

  Kernel& kernel_;
  Tensors& tensors_;
  const Target& target_;
};

}  // namespace

void set_least_group_tiles(Kernel& kernel) {
  constexpr int64_t kLine = 32;
  set_least_tiles(kernel);
  const double most =
      std::ranges::max_element(kernel.stages, {}, [](const Stage& stage) { return stage.points(); })->points();
  for (const Stage& stage : kernel.stages) {
    if (stage.lane_axis < 0 || stage.points() * 4 < most) continue;
    const Axis& axis = stage.axes[stage.lane_axis];
    if (axis.grid < 0 || axis.threads > 1) continue;
    int64_t& tile = kernel.grid[axis.grid].tile;
    tile = round_up(std::min(kLine, axis.extent), tile);
  }
}

int64_t banked_row(const Tensor& tensor) {
  constexpr int kBankBytes = 4;
  constexpr int kBanks = 32;
  const int64_t length = tensor.local_shape.back();
  const int bytes = bytes_of(tensor.type.dtype);
  if (tensor.is_turned) return length + std::max(kBankBytes / bytes, 1);
  return length * bytes % (kBanks * kBankBytes / 2) == 0 ? length + kVectorBytes / bytes : length;
}

void size_groups(Kernel& kernel, Tensors& tensors, const Target& target) { GroupSizer(kernel, tensors, target).run(); }

}  // namespace tjit::tile
