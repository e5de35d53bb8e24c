#pragma once

#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// What it would take to compute a node where it is used.
struct InlineCost {
  /// Operations and loads for one element, back to values that will be stored in any case.
  int operations = 1;
  /// It is a reduction, or all that is done with one. Storing it costs nothing, as the reduction is stored otherwise.
  bool ends_reduction = false;
  bool gathers_rows = false;  ///< It reads runs of a gather that lie along its own last axis.
};

/// Storing a value and loading it again is worth about this many operations.
constexpr int kStoreCost = 8;

/// For each node that has uses. One that `is_given` is a load.
std::vector<InlineCost> inline_costs(const Graph& graph, const std::vector<int>& uses,
                                     const std::vector<bool>& is_given);

}  // namespace tjit
