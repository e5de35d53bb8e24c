#include <algorithm>
#include <cmath>

#include "core/schedule/restructure.hpp"
#include "core/schedule/softmax_pattern.hpp"

namespace tjit {
namespace {

/// A masked weight is 0 unless its row's maximum is NaN or -inf, and then the row's quotients are all NaN either way.
NodeId with_explicit_zeros(Graph& graph, const Softmax& softmax) {
  const Node& scores = graph[softmax.scores];
  if (!scores.is(ScalarOp::Select) || !graph[scores.operands[0]].is<op::Mask>()) return softmax.weights;
  if (!is_constant(graph[scores.operands[2]], -INFINITY)) return softmax.weights;
  const NodeId zeros = graph.constant({scores.type.dtype, 0}, scores.type.shape);
  return graph.map(ScalarOp::Select, {scores.operands[0], softmax.weights, zeros});
}

/// If operand `slot` is a softmax along summed labels only, the product of its weights, divided by their sums.
std::optional<NodeId> divide_afterwards(Graph& graph, Node product, size_t slot) {
  const Node& operand = graph[product.operands[slot]];
  const op::View* view = as_plain_view(operand);
  const Node& quotient = view != nullptr ? graph[operand.operands[0]] : operand;
  const std::optional<Softmax> softmax = match_softmax(graph, quotient);
  if (!softmax) return std::nullopt;

  const Labelled form = labelled(graph, product);
  Indices position = form.pick(slot, axis_variables(form.extents));
  if (view != nullptr) position = substitute(view->indices, position);
  const Indices row = substitute(graph[quotient.operands[1]].as<op::View>()->indices, position);
  for (int label = product.type.rank(); label < std::ssize(form.extents); ++label) {
    if (std::ranges::any_of(row, [&](const Index& index) { return index.uses(label); })) return std::nullopt;
  }
  const NodeId weights = with_explicit_zeros(graph, *softmax);
  const NodeId sums = graph.view(graph.reduce(Reduction::Sum, weights, softmax->axes), product.type.shape, row);
  product.operands[slot] = view != nullptr ? graph.view(weights, operand.type.shape, view->indices) : weights;
  return graph.map(ScalarOp::Div, {keep(graph, std::move(product)), sums});
}

}  // namespace

Computation streamline_softmax(const Computation& computation) {
  const std::vector<int> uses = count_uses(computation);
  const auto is_private = [&](NodeId id) {
    const Node& node = computation.graph[id];
    return uses[id] == 1 && (!node.is<op::View>() || uses[node.operands[0]] == 1);
  };
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    for (size_t slot = 0; node.is<op::Contract>() && slot < 2; ++slot) {
      if (!is_private(computation.graph[old].operands[slot])) continue;
      if (const std::optional<NodeId> better = divide_afterwards(graph, node, slot)) return *better;
    }
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
