#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// weights = exp(scores - peak), where the peak is the largest score along `axes`.
struct Softmax {
  NodeId scores;
  NodeId peak;
  NodeId weights;
  std::vector<int> axes;
};

/// If a node is the sum of such weights along their axes.
std::optional<Softmax> match_total_weight(const Graph& graph, NodeId id);
/// If a node is such weights divided by that sum.
std::optional<Softmax> match_softmax(const Graph& graph, const Node& node);

}  // namespace tjit
