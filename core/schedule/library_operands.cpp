#include "core/schedule/library_operands.hpp"

#include <algorithm>

#include "core/graph/computation.hpp"

namespace tjit {
namespace {

/// Whether a library can read a stack of matrices at these positions.
bool is_strided_matrix(const Index& position, const Shape& shape) {
  const int64_t row = position.factor_of(1);
  const int64_t column = position.factor_of(2);
  return position.is_affine() && position.factor_of(0) >= 0 &&
         ((column == 1 && row >= shape[2]) || (row == 1 && column >= shape[1]));
}

LibraryOperand located(const Graph& graph, NodeId id, bool is_given) {
  const Shape& shape = graph.shape(id);
  if (const op::View* view = as_plain_view(graph[id]); view != nullptr && !is_given) {
    const NodeId source = graph[id].operands[0];
    const Index position = flatten(view->indices, graph.shape(source));
    if (is_strided_matrix(position, shape)) return {source, position};
  }
  return {id, flatten(axis_variables(shape), shape)};
}

}  // namespace

std::vector<LibraryOperand> library_operands(const Graph& graph, const Node& product,
                                             const std::function<bool(NodeId)>& is_given) {
  const auto is_widened = [&](NodeId id) { return !is_given(id) && is_free_cast(graph, graph[id]); };
  const auto narrow = [&](NodeId id) { return graph[id].operands[0]; };
  const bool reads_halves = std::ranges::all_of(product.operands, is_widened) &&
                            graph.dtype(narrow(product.operands[0])) == graph.dtype(narrow(product.operands[1]));
  std::vector<LibraryOperand> operands;
  for (const NodeId factor : product.operands) {
    const NodeId read = reads_halves ? narrow(factor) : factor;
    operands.push_back(located(graph, read, is_given(read)));
  }
  return operands;
}

}  // namespace tjit
