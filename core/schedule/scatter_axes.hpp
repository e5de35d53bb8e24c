#pragma once

#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// For each axis of a scatter's updates, whether different positions along it are sure to write to different places.
/// Those may run in parallel; the others must run in order.
std::vector<bool> independent_axes(const Graph& graph, const Node& scatter);

}  // namespace tjit
