#include "core/graph/simplify.hpp"
#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

/// The same elements, read from a padded copy of the source that has `fill` in its border.
std::optional<NodeId> through_padded(Graph& graph, const Node& node, Scalar fill) {
  const auto* view = node.as<op::View>();
  if (view == nullptr || node.operands.size() > 1 || view->region.is_everywhere()) return std::nullopt;
  const Shape& source = graph.shape(node.operands[0]);
  if (view->region != Region::inside(view->indices, source)) return std::nullopt;
  Shape padded;
  Indices within_padded;
  Indices within_source;
  double size = 1;
  for (const Index& index : view->indices) {
    const Range range = index.range();
    within_source.push_back(Index::variable(static_cast<int>(padded.size()), range.high - range.low + 1) + range.low);
    within_padded.push_back(index - range.low);
    size *= static_cast<double>(padded.emplace_back(range.high - range.low + 1));
  }
  if (size * kReadsToStorePadding > static_cast<double>(node.type.size())) return std::nullopt;
  NodeId copy = graph.view(node.operands[0], padded, within_source);
  if (fill.bits != 0) {
    copy = graph.map(ScalarOp::Select,
                     {graph.mask(Region::inside(within_source, source), padded), copy, graph.constant(fill, padded)});
  }
  return graph.view(copy, node.type.shape, within_padded);
}

}  // namespace

Computation separate_padding(const Computation& computation) {
  const Graph& before = computation.graph;
  // Each view as it was, but for its operand. A Select after it may pad it with another value than zero.
  std::vector<Node> renumbered(before.size());
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    std::optional<NodeId> better;
    if (node.is<op::View>()) {
      renumbered[old] = node;
      better = through_padded(graph, node, {node.type.dtype, 0});
    } else if (node.is(ScalarOp::Select)) {
      const auto* mask = graph[node.operands[0]].as<op::Mask>();
      const auto* fill = graph[node.operands[2]].as<op::Constant>();
      const Node& window = renumbered[before[old].operands[1]];
      if (mask != nullptr && fill != nullptr && window.is<op::View>() &&
          window.as<op::View>()->region == mask->region) {
        better = through_padded(graph, window, fill->value);
      }
    }
    return better ? *better : keep(graph, std::move(node));
  });
}

}  // namespace tjit
