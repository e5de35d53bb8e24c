#pragma once

#include <unordered_set>
#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// The order of a float sum's terms depends on what is fused with it, and that can differ from one job to the next. So
/// that a node has one value, this gives the sums that several jobs need, and whatever they read that the jobs use
/// differently. Those are stored, and scheduled without regard to their neighbours.
std::unordered_set<NodeId> pin_shared_sums(const Graph& graph, const std::vector<std::vector<NodeId>>& results_of_jobs);

}  // namespace tjit
