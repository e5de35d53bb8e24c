#include "core/schedule/softmax_pattern.hpp"

#include "core/support/backwards.hpp"

namespace tjit {
namespace {

/// If `spread` is a reduction of `x`, broadcast back along the reduced axes, that reduction's node.
std::optional<NodeId> broadcast_reduction(const Graph& graph, NodeId spread, Reduction reduction, NodeId x) {
  const auto* view = graph[spread].as<op::View>();
  if (view == nullptr || !view->region.is_everywhere()) return std::nullopt;
  const NodeId source = graph[spread].operands[0];
  const auto* reduce = graph[source].as<op::Reduce>();
  if (reduce == nullptr || reduce->reduction != reduction || graph[source].operands[0] != x) return std::nullopt;
  Indices kept = axis_variables(graph.shape(x));
  for (const int axis : backwards(reduce->axes)) kept.erase(kept.begin() + axis);
  return view->indices == kept ? std::optional(source) : std::nullopt;
}

}  // namespace

std::optional<Softmax> match_total_weight(const Graph& graph, NodeId id) {
  const auto* sum = graph[id].as<op::Reduce>();
  if (sum == nullptr || sum->reduction != Reduction::Sum || !graph[graph[id].operands[0]].is(ScalarOp::Exp))
    return std::nullopt;
  const NodeId weights = graph[id].operands[0];
  const Node& shifted = graph[graph[weights].operands[0]];
  if (!shifted.is(ScalarOp::Sub)) return std::nullopt;
  const auto peak = broadcast_reduction(graph, shifted.operands[1], Reduction::Max, shifted.operands[0]);
  if (!peak || graph[*peak].as<op::Reduce>()->axes != sum->axes) return std::nullopt;
  return Softmax{shifted.operands[0], *peak, weights, sum->axes};
}

std::optional<Softmax> match_softmax(const Graph& graph, const Node& node) {
  if (!node.is(ScalarOp::Div)) return std::nullopt;
  const auto total = broadcast_reduction(graph, node.operands[1], Reduction::Sum, node.operands[0]);
  return total ? match_total_weight(graph, *total) : std::nullopt;
}

}  // namespace tjit
