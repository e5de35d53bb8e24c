#include <algorithm>

#include "core/graph/formula.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/find_position.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// An operand that is bf16 underneath, and no larger than what it is a view of.
bool is_widened_bf16(const Graph& graph, NodeId id) {
  if (!is_free_cast(graph, graph[id])) return false;
  const Node& source = graph[graph[id].operands[0]];
  return source.type.dtype == DType::BF16 &&
         (!source.is<op::View>() || source.type.size() <= graph.type(source.operands[0]).size());
}

/// Each two neighbours along `axis` in one word, the first in its low half. An odd one out gets a zero.
Tensor paired(Tensor x, int axis) {
  const auto half = [&](int which) {
    const Tensor picked =
        view_along(x, axis, ceil_div(x.extent(axis), 2), [&](const Index& pair) { return pair * 2 + which; });
    return cast(bitcast(picked, DType::U16), DType::U32);
  };
  const Tensor low = half(0);
  return low | half(1) << 16;
}

NodeId pair_product(Graph& graph, const Node& node) {
  Labelled form = labelled(graph, node);
  const int rank = node.type.rank();
  const auto label =
      static_cast<int>(std::max_element(form.extents.begin() + rank, form.extents.end()) - form.extents.begin());
  form.extents[label] = ceil_div(form.extents[label], 2);
  std::vector<NodeId> words;
  for (size_t slot = 0; slot < 2; ++slot) {
    const int axis = find_position(form.labels[slot], label);
    const Tensor pairs = paired({graph, graph[node.operands[slot]].operands[0]}, axis);
    words.push_back(graph.view(pairs.id(), form.extents, form.pick(slot, axis_variables(form.extents))));
  }
  const NodeId terms = graph.add(op::Map{ScalarOp::PairDot}, {DType::F32, form.extents}, words);
  return graph.reduce(Reduction::Sum, terms, axes_from(rank, static_cast<int>(form.extents.size()) - rank));
}

}  // namespace

Computation pair_halves(const Computation& computation) {
  // With less reuse a product waits for memory, and pairing would only add a pass.
  constexpr int64_t kLeastReuse = 16;
  return rewrite(computation, [](Graph& graph, Node node, NodeId) {
    const bool gains =
        node.is<op::Contract>() && least_reuse(labelled(graph, node), node.type.rank()) >= kLeastReuse &&
        std::ranges::all_of(node.operands, [&](NodeId operand) { return is_widened_bf16(graph, operand); });
    return gains ? pair_product(graph, node) : keep(graph, std::move(node));
  });
}

}  // namespace tjit
