#include "core/graph/multiply_adds.hpp"

namespace tjit {
namespace {

using enum ScalarOp;

/// An Add or a Sub as an Fma, with the product that is its operand `slot`.
NodeId fused(Graph& graph, const Node& sum, int slot) {
  NodeId factor = graph[sum.operands[slot]].operands[0];
  const NodeId other_factor = graph[sum.operands[slot]].operands[1];
  NodeId addend = sum.operands[1 - slot];
  if (sum.is(Sub)) {
    NodeId& subtracted = slot == 1 ? factor : addend;
    subtracted = graph.map(Neg, {subtracted});
  }
  return graph.map(Fma, {factor, other_factor, addend});
}

}  // namespace

Computation form_multiply_adds(const Computation& computation) {
  const std::vector<int> uses = count_uses(computation);
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    const bool is_wide_float = node.type.dtype == DType::F32 || node.type.dtype == DType::F64;
    if (!is_wide_float || (!node.is(Add) && !node.is(Sub))) return keep(graph, std::move(node));
    for (const int slot : {1, 0}) {
      const bool is_only_use = uses[computation.graph[old].operands[slot]] == 1;
      if (is_only_use && graph[node.operands[slot]].is(Mul)) return fused(graph, node, slot);
    }
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
