#pragma once

#include <vector>

namespace tjit {

/// For each item, the items that it depends on.
using Edges = std::vector<std::vector<int>>;

struct Ordering {
  std::vector<int> order;  ///< What the roots reach, each after its dependencies.
  std::vector<int> cycle;  ///< The members of the first cycle met, if any, in which case the order is incomplete.
};

/// A depth-first search that takes no stack.
Ordering order_from(const std::vector<int>& roots, const Edges& edges);
/// The members of some cycle, or nothing.
std::vector<int> cycle_in(const Edges& edges);

}  // namespace tjit
