#include "core/schedule/inline_costs.hpp"

#include <algorithm>

#include "core/graph/computation.hpp"

namespace tjit {

std::vector<InlineCost> inline_costs(const Graph& graph, const std::vector<int>& uses,
                                     const std::vector<bool>& is_given) {
  constexpr int kCountless = 1 << 20;
  std::vector<InlineCost> costs(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (uses[id] == 0 || is_given[id]) continue;
    InlineCost& cost = costs[id];
    cost.ends_reduction = is_labelled(node);
    if (node.is<op::Constant>()) cost.operations = 0;
    if (!node.is<op::Map>() && !node.is<op::View>()) continue;

    cost.operations = node.is<op::Map>() ? cost_of_map(graph, node) : 0;
    cost.gathers_rows = node.is<op::View>() && node.operands.size() > 1 &&
                        node.as<op::View>()->indices.back().as_variable() == node.type.rank() - 1;
    for (auto operand = node.operands.begin(); operand != node.operands.end(); ++operand) {
      if (std::find(node.operands.begin(), operand, *operand) != operand) continue;
      const InlineCost& own = costs[*operand];
      const bool is_shared = uses[*operand] > std::ranges::count(node.operands, *operand);
      const bool is_spread = graph.type(*operand).size() < node.type.size() / 2;
      const bool is_stored = is_spread || (is_shared && (own.ends_reduction || own.operations > kStoreCost));
      cost.operations = std::min(cost.operations + (is_stored ? 1 : own.operations), kCountless);
      cost.gathers_rows |= own.gathers_rows && !is_stored;
      cost.ends_reduction |= own.ends_reduction && !is_stored;
    }
  }
  return costs;
}

}  // namespace tjit
