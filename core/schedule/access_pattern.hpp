#pragma once

#include <optional>
#include <vector>

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// Lanes this close together are read as whole vectors and then picked apart, and written the other way round.
constexpr int64_t kLongestShuffledStride = 4;
/// From this many unrolled copies on, transposing a block in registers beats moving each lane on its own.
constexpr int kFewestTransposed = 3;

/// How a load or a store moves through memory as a stage's axes advance.
struct AccessPattern {
  ValueId value = -1;  ///< The load, or -1 for a store.
  DType dtype = DType::F32;
  AxisSet varies = 0;
  AxisSet masked = 0;  ///< The axes that its region depends on.
  bool is_dynamic = false;
  bool is_fixed = false;
  /// Along each axis, the distance in elements between the lanes of a vector, if it is regular.
  std::vector<std::optional<int64_t>> strides;

  bool is_store() const { return value < 0; }
  /// An axis other than `lane_axis` along which elements are consecutive, so that blocks can be transposed; or -1.
  int transposing_axis(int lane_axis) const;
};

std::vector<AccessPattern> access_patterns(const Stage& stage, const Tensors& tensors, int lanes);

/// Whether a long reduction takes each of a load's steps in another part of memory.
bool walks_far(const Stage& stage, const AccessPattern& access);

/// Whether a product's other operand, the one that it broadcasts, is better converted or rearranged first.
bool is_awkward_broadcast(const Stage& stage, const AccessPattern& access);

/// For a load that a reduction makes for each vector of results: how many results use each element. Otherwise 0.
/// Where that is several, the elements can first be packed in the order in which they are read.
double panel_reuse(const Stage& stage, const AccessPattern& access);

}  // namespace tjit::tile
