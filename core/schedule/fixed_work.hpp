#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// The nodes to compute once, ahead of the steps that need `results`: those that depend only on fixed variables, take
/// real work, and are not much larger than what they are made from.
std::vector<NodeId> find_fixed_work(const Graph& graph, std::span<const NodeId> results,
                                    const std::function<bool(int variable)>& is_fixed);

}  // namespace tjit
