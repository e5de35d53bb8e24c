#pragma once

#include <memory>

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// What `fuse_stages` asks that depends on the kind of target. The stage that would join a kernel is its first.
class FusionRules {
 public:
  virtual ~FusionRules() = default;

  /// Whether a map may join the kernel of a scatter, though its loads could keep that from working in place.
  virtual bool feeds_scatters() const = 0;
  /// Whether stages stay apart if together they would lose the last of their grid axes.
  virtual bool needs_grid() const = 0;
  /// Readies an axis of the first stage to cover a grid axis's tiles with this halo, if it can.
  virtual bool prepare_for_halo(Axis& axis, Range halo, const GridAxis& grid) const = 0;
  /// Whether each tile can run the first stage for itself sooner than another launch would. May change the tiles.
  virtual bool is_cheap_to_repeat(Kernel& kernel) const = 0;

  /// The tiles at which the questions below are asked.
  virtual void set_trial_tiles(Kernel& kernel) const = 0;
  /// The work items that would keep the machine busy.
  virtual double wanted_items(const Kernel& kernel) const = 0;
  /// Whether a tile would take many long sums of the first stage in turn, where other tiles could have had some.
  virtual bool is_serialised(const Kernel& kernel) const = 0;
  virtual int64_t most_local_bytes(const Kernel& kernel) const = 0;
};

std::unique_ptr<FusionRules> cpu_fusion_rules(const Target& target);
std::unique_ptr<FusionRules> gpu_fusion_rules(const Target& target);

}  // namespace tjit::tile
