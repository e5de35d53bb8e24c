#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

NodeId expand_concat(Graph& graph, const Node& node, int axis) {
  const Indices position = axis_variables(node.type.shape);
  int64_t start = 0;
  NodeId joined = 0;
  for (const NodeId part : node.operands) {
    Indices indices = position;
    indices[axis] = indices[axis] - start;
    const NodeId placed = graph.view(part, node.type.shape, indices);
    const NodeId is_reached = graph.mask(Region::where(indices[axis]), node.type.shape);
    joined = start == 0 ? placed : graph.map(ScalarOp::Select, {is_reached, placed, joined});
    start += graph.shape(part)[axis];
  }
  return joined;
}

/// The parts of each concatenation. Those that only feed one another along the same axis count as one.
std::vector<int64_t> count_parts(const Computation& computation) {
  const Graph& graph = computation.graph;
  const std::vector<int> uses = count_uses(computation);
  const auto is_nested = [&](NodeId part, NodeId whole) {
    return uses[part] == 1 && graph[part].op == graph[whole].op;
  };
  std::vector<int64_t> parts(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is<op::Concat>()) continue;
    for (const NodeId part : graph[id].operands) parts[id] += is_nested(part, id) ? parts[part] : 1;
  }
  for (NodeId id = graph.size(); id-- > 0;) {
    for (const NodeId part : graph[id].operands) {
      if (parts[part] > 0 && is_nested(part, id)) parts[part] = parts[id];
    }
  }
  return parts;
}

NodeId expand(Graph& graph, Node node, int64_t parts) {
  if (const auto* concat = node.as<op::Concat>(); concat != nullptr && parts <= kTinyExtent) {
    return expand_concat(graph, node, concat->axis);
  }
  if (!is_labelled(node)) return keep(graph, std::move(node));
  const Labelled form = labelled(graph, node);
  const Shape summed = form.summed(node.type.rank());
  if (element_count(summed) > kTinyExtent || is_positional(form.reduction)) return keep(graph, std::move(node));
  NodeId total = 0;
  for (int64_t point = 0; point < element_count(summed); ++point) {
    Indices values = axis_variables(node.type.shape);
    for (const Index& index : unflatten(point, summed)) values.push_back(index);
    const auto factor = [&](size_t slot) {
      return graph.view(node.operands[slot], node.type.shape, form.pick(slot, values));
    };
    const NodeId term = node.operands.size() == 1 ? factor(0) : graph.map(ScalarOp::Mul, {factor(0), factor(1)});
    total = point == 0 ? term : graph.map(combiner_of(form.reduction), {total, term});
  }
  return total;
}

}  // namespace

Computation expand_small(const Computation& computation) {
  const std::vector<int64_t> parts = count_parts(computation);
  return rewrite(computation,
                 [&](Graph& graph, Node node, NodeId old) { return expand(graph, std::move(node), parts[old]); });
}

}  // namespace tjit
