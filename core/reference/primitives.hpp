#pragma once

#include <span>

#include "core/graph/graph.hpp"
#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// The value of a node, given those of its operands. Not for Parameter and Derivative, which compute nothing.
/// AllReduce takes its operand's value on each replica.
HostTensor evaluate_primitive(const Graph& graph, const Node& node, std::span<const HostTensor> operands);

}  // namespace tjit
