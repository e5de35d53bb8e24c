#pragma once

#include <optional>
#include <span>

#include "core/graph/graph.hpp"

namespace tjit {

/// Every value of an integer or bool dtype. A u64 has none, as its values do not all fit.
std::optional<Range> range_of(DType dtype);

/// Bounds on a node's elements, given those of the nodes before it. Only integers other than u64, and bools, have any.
std::optional<Range> value_range(const Graph& graph, const Node& node, std::span<const std::optional<Range>> known);

}  // namespace tjit
