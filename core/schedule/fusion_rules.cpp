#include "core/schedule/fusion_rules.hpp"

#include <algorithm>

#include "core/schedule/footprint.hpp"

namespace tjit::tile {
namespace {

constexpr double kFewestItems = 16;

/// A launch costs a CPU next to nothing, and separate kernels can be shared, so it fuses only to keep data in cache.
class CpuRules final : public FusionRules {
 public:
  explicit CpuRules(const Target& target) : cache_bytes_(target.cache_bytes) {}

  bool feeds_scatters() const override { return true; }
  bool needs_grid() const override { return true; }
  bool prepare_for_halo(Axis& /*axis*/, Range /*halo*/, const GridAxis& /*grid*/) const override { return true; }
  bool is_cheap_to_repeat(Kernel& /*kernel*/) const override { return false; }

  void set_trial_tiles(Kernel& kernel) const override { set_least_tiles(kernel); }
  double wanted_items(const Kernel& kernel) const override { return std::max(kFewestItems, items_to_share(kernel)); }
  bool is_serialised(const Kernel& /*kernel*/) const override { return false; }
  /// Past the cache, scratch memory is still no slower than a stored tensor.
  int64_t most_local_bytes(const Kernel& /*kernel*/) const override { return cache_bytes_ * 4; }

 private:
  int64_t cache_bytes_;
};

}  // namespace

std::unique_ptr<FusionRules> cpu_fusion_rules(const Target& target) { return std::make_unique<CpuRules>(target); }

}  // namespace tjit::tile
