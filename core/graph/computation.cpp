#include "core/graph/computation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/support/format.hpp"

namespace tjit {

Computation rewrite(const Computation& computation, const Rewrite& replace) {
  const Graph& old = computation.graph;
  const std::vector<bool> live = reachable(old, computation.results);
  Computation next{old.empty_copy(), {}};
  std::vector<NodeId> replacements(old.size());
  for (NodeId id = 0; id < old.size(); ++id) {
    if (!live[id]) continue;
    Node node = old[id];
    for (NodeId& operand : node.operands) operand = replacements[operand];
    next.graph.set_origin(node.origin);
    replacements[id] = replace(next.graph, std::move(node), id);
  }
  for (const NodeId result : computation.results) next.results.push_back(replacements[result]);
  for (const NodeId heir : computation.heirs) next.heirs.push_back(heir >= 0 && live[heir] ? replacements[heir] : -1);
  return next;
}

NodeId keep(Graph& graph, Node node) {
  return graph.add(std::move(node.op), std::move(node.type), std::move(node.operands));
}

std::vector<int> count_uses(const Computation& computation) {
  std::vector<int> uses(computation.graph.size());
  for (const NodeId result : computation.results) ++uses[result];
  for (NodeId id = computation.graph.size(); id-- > 0;) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : computation.graph[id].operands) ++uses[operand];
  }
  return uses;
}

bool is_constant(const Node& node, double value) {
  const auto* constant = node.as<op::Constant>();
  return constant != nullptr && constant->value == Scalar::from_double(node.type.dtype, value);
}

bool is_free_cast(const Graph& graph, const Node& node) {
  return node.is(ScalarOp::Cast) && carrier_of(graph.dtype(node.operands[0])) == node.type.dtype;
}

int cost_of_map(const Graph& graph, const Node& node) {
  return is_free_cast(graph, node) ? 0 : info(node.as<op::Map>()->op).cost;
}

Indices Labelled::pick(size_t operand, const Indices& values) const {
  Indices indices;
  for (const int label : labels[operand]) indices.push_back(values[label]);
  return indices;
}

Labelled labelled(const Graph& graph, const Node& node) {
  if (const auto* contract = node.as<op::Contract>()) {
    return {contract->reduction, label_extents(graph, node), {contract->left, contract->right}};
  }
  const auto& reduce = std::get<op::Reduce>(node.op);
  const Shape& source = graph.shape(node.operands[0]);
  Labelled form{reduce.reduction, source, {{}}};
  int kept = 0;
  int dropped = node.type.rank();
  for (int axis = 0; axis < std::ssize(source); ++axis) {
    const int label = std::ranges::binary_search(reduce.axes, axis) ? dropped++ : kept++;
    form.labels[0].push_back(label);
    form.extents[label] = source[axis];
  }
  return form;
}

int64_t least_reuse(const Labelled& form, int rank) {
  int64_t least = INT64_MAX;
  for (const std::vector<int>& labels : form.labels) {
    int64_t uses = 1;
    for (int label = 0; label < rank; ++label) uses *= std::ranges::count(labels, label) == 0 ? form.extents[label] : 1;
    least = std::min(least, uses);
  }
  return least;
}

std::string to_string(const Computation& computation) {
  const Graph& graph = computation.graph;
  const std::vector<bool> live = reachable(graph, computation.results);
  std::string text;
  int origin = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    if (std::exchange(origin, graph[id].origin) != graph[id].origin)
      text += fmt::format("# {}\n", origin == 0 ? "an index check" : label_of(graph.origins(), origin));
    text += fmt::format("%{}: {} = {}", id, to_string(graph.type(id)), to_string(graph[id].op));
    for (const NodeId operand : graph[id].operands) text += fmt::format(" %{}", operand);
    text += '\n';
  }
  return text + fmt::format("results %{}\n", fmt::join(computation.results, " %"));
}

}  // namespace tjit
