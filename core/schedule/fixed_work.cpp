#include "core/schedule/fixed_work.hpp"

#include <algorithm>

#include "core/graph/computation.hpp"
#include "core/schedule/inline_costs.hpp"

namespace tjit {
namespace {

struct Fixedness {
  bool is_fixed = false;
  int64_t source_bytes = 0;  ///< Of the largest variable that it comes from.
  int operations = 0;        ///< For one element, counted only as far as matters.
};

Fixedness fixedness_of(const Graph& graph, const Node& node, const std::vector<Fixedness>& known) {
  constexpr int kPlenty = 1 << 10;
  Fixedness result{!node.is<op::AllReduce>()};
  if (node.is<op::Map>()) {
    result.operations = cost_of_map(graph, node);
  } else if (!node.operands.empty() && !node.is<op::View>()) {
    result.operations = kPlenty;
  }
  for (const NodeId operand : node.operands) {
    result.is_fixed &= known[operand].is_fixed;
    result.source_bytes = std::max(result.source_bytes, known[operand].source_bytes);
    result.operations = std::min(result.operations + known[operand].operations, kPlenty);
  }
  return result;
}

bool repays_storing(const Graph& graph, const Node& node, const Fixedness& fixedness) {
  constexpr int64_t kSmallBytes = 1 << 20;
  constexpr int64_t kMostGrowth = 4;
  if (!fixedness.is_fixed || node.is<op::View>() || is_free_cast(graph, node)) return false;
  const int64_t bytes = node.type.bytes();
  if (bytes <= fixedness.source_bytes) return fixedness.operations > 0;
  return fixedness.operations > kStoreCost && bytes <= std::max(kSmallBytes, kMostGrowth * fixedness.source_bytes);
}

}  // namespace

std::vector<NodeId> find_fixed_work(const Graph& graph, std::span<const NodeId> results,
                                    const std::function<bool(int)>& is_fixed) {
  std::vector<Fixedness> known;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* parameter = graph[id].as<op::Parameter>();
    known.push_back(parameter != nullptr ? Fixedness{is_fixed(parameter->variable), graph.type(id).bytes()}
                                         : fixedness_of(graph, graph[id], known));
  }
  // A result must be written in every step anyway, so it is computed there.
  std::vector<bool> is_needed(graph.size());
  std::vector<bool> is_result(graph.size());
  for (const NodeId result : results) is_needed[result] = is_result[result] = true;
  std::vector<bool> feeds_varying(graph.size());
  std::vector<NodeId> found;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!is_needed[id]) continue;
    if (feeds_varying[id] && !is_result[id] && repays_storing(graph, graph[id], known[id])) {
      found.push_back(id);
      continue;
    }
    for (const NodeId operand : graph[id].operands) {
      is_needed[operand] = true;
      if (feeds_varying[id] || !known[id].is_fixed) feeds_varying[operand] = true;
    }
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace tjit
