#include "core/schedule/shared_sums.hpp"

#include "core/graph/computation.hpp"

namespace tjit {
namespace {

bool depends_on_order(const Node& node) {
  const auto* reduce = node.as<op::Reduce>();
  const bool accumulates = reduce != nullptr
                               ? reduce->reduction == Reduction::Sum || reduce->reduction == Reduction::Prod
                               : node.is<op::Contract>() || node.is<op::Scan>();
  return accumulates && is_float(node.type.dtype);
}

}  // namespace

std::unordered_set<NodeId> pin_shared_sums(const Graph& graph,
                                           const std::vector<std::vector<NodeId>>& results_of_jobs) {
  std::vector<int> jobs(graph.size());               // How many need each node.
  std::vector<bool> is_used_unevenly(graph.size());  // Some job has a use for it that another lacks.
  for (const std::vector<NodeId>& results : results_of_jobs) {
    const std::vector<bool> is_needed = reachable(graph, results);
    for (NodeId id = 0; id < graph.size(); ++id) jobs[id] += is_needed[id] ? 1 : 0;
    for (const NodeId result : results) is_used_unevenly[result] = true;
  }

  std::unordered_set<NodeId> pinned;
  std::vector<bool> feeds_sum(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    if (jobs[id] == 0) continue;
    const Node& node = graph[id];
    const bool is_sum = jobs[id] > 1 && depends_on_order(node);
    const bool is_never_stored = node.operands.empty() || node.is<op::View>() || is_free_cast(graph, node);
    const bool is_stored_operand = feeds_sum[id] && !is_never_stored && (is_used_unevenly[id] || !node.is<op::Map>());
    if (is_sum || is_stored_operand) pinned.insert(id);
    for (const NodeId operand : node.operands) {
      if (is_sum || (feeds_sum[id] && !is_stored_operand)) feeds_sum[operand] = true;
      if (jobs[operand] > jobs[id] || (is_never_stored && is_used_unevenly[id])) is_used_unevenly[operand] = true;
    }
  }
  return pinned;
}

}  // namespace tjit
