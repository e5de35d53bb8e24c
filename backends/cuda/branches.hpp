#pragma once

#include <span>
#include <vector>

#include "core/runtime/driver.hpp"

namespace tjit::cuda {

/// Where a launch goes in a graph. Each branch runs its launches in order.
struct Place {
  int branch = 0;
  std::vector<int> waits;  ///< Earlier launches, on other branches.
  bool follows = false;    ///< Its branch has an earlier launch.
  bool is_awaited = false;
};

/// Spreads launches over at most `branches`, so that any two stay in order if one writes bytes that the other uses.
/// The first is on branch 0.
std::vector<Place> place_on_branches(std::span<const driver::BoundLaunch> launches, int branches);

}  // namespace tjit::cuda
