#include "core/graph/batching.hpp"

#include <algorithm>

#include "core/graph/formula.hpp"
#include "core/support/overloaded.hpp"

namespace tjit {
namespace {

Index after_batch_axis(const Index& index) {
  return index.substitute([](const Atom& variable) { return Index::variable(variable.id + 1, variable.range); });
}

Axes after_batch_axis(Axes axes) {
  for (int& axis : axes) ++axis;
  return axes;
}

}  // namespace

Tensor Batcher::row_of(Tensor batch) {
  const Tensor row = filled(graph_, {batch.dtype(), Shape(batch.shape().begin() + 1, batch.shape().end())}, 0);
  if (batches_.empty()) next_ = row.id();
  batches_.emplace(row.id(), batch.id());
  return row;
}

Tensor Batcher::batch_of(Tensor result) {
  const int origin = graph_.origin();
  for (; next_ <= result.id(); ++next_) {
    const Node& node = graph_[next_];
    if (varies(next_) || std::ranges::none_of(node.operands, [&](NodeId id) { return varies(id); })) continue;
    graph_.set_origin(node.origin);
    batches_.emplace(next_, rebuilt(next_));
  }
  graph_.set_origin(origin);
  return result.sibling(lifted(result.id()));
}

NodeId Batcher::lifted(NodeId id) const {
  if (varies(id)) return batches_.at(id);
  return broadcast_to({graph_, id}, joined({length_}, graph_.shape(id))).id();
}

Indices Batcher::lifted(const Indices& indices, bool with_batch_axis) const {
  Indices result;
  if (with_batch_axis) result.push_back(Index::variable(0, length_));
  for (const Index& index : indices) result.push_back(after_batch_axis(index));
  return result;
}

NodeId Batcher::rebuilt(NodeId id) const {
  const Node& node = graph_[id];
  const auto on_lifted_operands = [&](Op op) {
    std::vector<NodeId> operands;
    for (const NodeId operand : node.operands) operands.push_back(lifted(operand));
    return graph_.add(std::move(op), {node.type.dtype, joined({length_}, node.type.shape)}, std::move(operands));
  };
  const auto rebuilt_contract = [&](const op::Contract& contract) {
    const auto operand = [&](NodeId x) { return varies(x) ? lifted(x) : x; };
    const auto labels = [&](NodeId x, const Axes& old) {
      return joined(varies(x) ? Axes{0} : Axes{}, after_batch_axis(old));
    };
    const NodeId left = node.operands[0];
    const NodeId right = node.operands[1];
    return graph_.contract(operand(left), labels(left, contract.left), operand(right), labels(right, contract.right),
                           node.type.rank() + 1);
  };
  return std::visit(Overloaded{
                        [&](const op::View&) { return rebuilt_view(id); },
                        [&](const op::Concat& p) { return on_lifted_operands(op::Concat{p.axis + 1}); },
                        [&](const op::Reduce& p) {
                          return on_lifted_operands(op::Reduce{p.reduction, after_batch_axis(p.axes)});
                        },
                        rebuilt_contract,
                        [&](const op::Scan& p) {
                          return on_lifted_operands(op::Scan{p.reduction, p.axis + 1});
                        },
                        [&](const op::Scatter& p) {
                          return on_lifted_operands(op::Scatter{lifted(p.indices, true), p.adds});
                        },
                        [&](const op::Derivative&) { return rebuilt_derivative(node); },
                        [&](const auto& unchanged) { return on_lifted_operands(unchanged); },
                    },
                    node.op);
}

NodeId Batcher::rebuilt_view(NodeId id) const {
  const Node& node = graph_[id];
  const op::View& primitive = *node.as<op::View>();
  const Shape shape = joined({length_}, node.type.shape);
  if (is_reshape(graph_, node)) return graph_.reshape(lifted(node.operands[0]), shape);
  const bool source_varies = varies(node.operands[0]);
  std::vector<NodeId> operands = node.operands;
  for (size_t which = source_varies ? 0 : 1; which < operands.size(); ++which) {
    operands[which] = lifted(operands[which]);
  }
  Region region = primitive.region.transformed([](const Index& bound) { return after_batch_axis(bound); });
  return graph_.add(op::View{lifted(primitive.indices, source_varies), std::move(region)}, {node.type.dtype, shape},
                    std::move(operands));
}

/// The batched rule traces the original one on a row, and batches that.
NodeId Batcher::rebuilt_derivative(const Node& node) const {
  std::vector<Tensor> inputs;
  std::vector<bool> is_batch{true};
  for (auto input = node.operands.begin() + 1; input != node.operands.end(); ++input) {
    is_batch.push_back(varies(*input));
    inputs.emplace_back(graph_, varies(*input) ? lifted(*input) : *input);
  }
  const auto rule = [is_batch, original = *node.as<op::Derivative>()](Tensor result, Tensor cotangent, int which) {
    Graph& graph = result.graph();
    Batcher batcher(graph, result.extent(0));
    std::vector<NodeId> rows = result.node().operands;
    for (int slot = 0; slot < std::ssize(rows); ++slot) {
      if (is_batch[slot]) rows[slot] = batcher.row_of(result.operand(slot)).id();
    }
    const NodeId self = graph.add(original, graph.type(rows[0]), rows);
    batcher.batches_.emplace(self, result.id());
    const NodeId row_gradient = (*original.rule)(graph, self, batcher.row_of(cotangent).id(), which);
    const Tensor gradient = batcher.batch_of(result.sibling(row_gradient));
    return is_batch[1 + which] ? gradient : reduced(Reduction::Sum, gradient, {0});
  };
  return with_gradient({graph_, lifted(node.operands[0])}, inputs, rule).id();
}

}  // namespace tjit
