#include "core/schedule/fusion_rules.hpp"

#include <algorithm>

#include "core/schedule/footprint.hpp"
#include "core/schedule/gpu/map_threads.hpp"
#include "core/schedule/gpu/size_groups.hpp"

namespace tjit::tile {
namespace {

/// About one for each multiprocessor.
constexpr double kWantedGroups = 128;

/// The points of the first stage that one tile covers.
double tile_points(const Kernel& kernel) {
  double points = 1;
  for (const Axis& axis : kernel.stages[0].axes) points *= static_cast<double>(tile_extent(kernel, axis));
  return points;
}

/// A launch costs a GPU microseconds, so brief stages join a kernel even if that repeats them or leaves it no grid.
class GpuRules final : public FusionRules {
 public:
  explicit GpuRules(const Target& target) : target_(target) {}

  bool feeds_scatters() const override { return false; }
  bool needs_grid() const override { return false; }

  bool prepare_for_halo(Axis& axis, Range halo, const GridAxis& grid) const override {
    // Threads cannot skip an empty halo, so it must hold the tile.
    if (axis.threads > 1 || halo.low > 0 || halo.high < 0 || axis.extent < grid.extent) return false;
    axis.unroll = axis.run = 1;
    return true;
  }

  bool is_cheap_to_repeat(Kernel& kernel) const override {
    constexpr double kMostPoints = 1 << 13;
    constexpr double kBriefKernel = 1 << 26;
    set_least_tiles(kernel);
    const double points = tile_points(kernel);
    return points <= kMostPoints && points * static_cast<double>(kernel.items()) <= kBriefKernel / 4 &&
           work_of(kernel) <= kBriefKernel;
  }

  void set_trial_tiles(Kernel& kernel) const override { set_least_group_tiles(kernel); }
  double wanted_items(const Kernel& /*kernel*/) const override { return kWantedGroups; }

  bool is_serialised(const Kernel& kernel) const override {
    constexpr double kLongSum = 256;
    constexpr double kBriefTile = 1 << 14;
    const Stage& stage = kernel.stages[0];
    const auto is_walked = [&](const Axis& axis) {
      return axis.grid < 0 && axis.extent > int64_t{axis.unroll} * axis.threads;
    };
    return stage.points(stage.serial_axes()) >= kLongSum && tile_points(kernel) > kBriefTile &&
           std::any_of(stage.axes.begin(), stage.axes.begin() + stage.parallel, is_walked);
  }

  /// The limit is hard, and padding and reductions need some of it. A processor runs few of the largest teams at once.
  int64_t most_local_bytes(const Kernel& kernel) const override {
    const bool is_alone = std::ranges::any_of(kernel.stages, [](const Stage& stage) {
      return stage.is_serial(stage.lane_axis) && stage.axes[stage.lane_axis].threads == kLargestTeam;
    });
    return (is_alone ? target_.max_scratch_bytes : target_.cache_bytes) * 3 / 4;
  }

 private:
  const Target& target_;
};

}  // namespace

std::unique_ptr<FusionRules> gpu_fusion_rules(const Target& target) { return std::make_unique<GpuRules>(target); }

}  // namespace tjit::tile
