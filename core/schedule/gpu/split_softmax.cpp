
#include <limits>
#include <unordered_map>

#include "core/schedule/cut.hpp"
#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/softmax_pattern.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

using enum ScalarOp;

/// A group holds a row up to this long in its registers.
constexpr int64_t kLongestWhole = 8192;

/// A row's pieces, the last one filled up with -inf, and their maxima.
struct Pieces {
  NodeId scores = 0;
  NodeId peaks = 0;
  NodeId peak = 0;
};

NodeId along_last(Graph& graph, NodeId x, const Shape& shape) {
  return graph.view(x, shape, axis_variables(graph.shape(x)));
}

Pieces cut(Graph& graph, NodeId x) {
  Shape shape = graph.shape(x);
  const int axis = graph.type(x).rank() - 1;
  const int64_t count = ceil_div(shape[axis], kLongestWhole / 2);
  shape.push_back(round_up(ceil_div(shape[axis], count), 8));
  shape[axis] = count;
  const NodeId scores =
      graph.reshape(extended(graph, x, axis, count * shape.back(), Scalar::lowest(DType::F32)), shape);
  const NodeId peaks = graph.reduce(Reduction::Max, scores, {axis + 1});
  return {scores, peaks, graph.reduce(Reduction::Max, peaks, {axis})};
}

/// Each piece's weights are relative to its own maximum, which for a piece of nothing but -inf is any finite number.
NodeId total_weight(Graph& graph, const Pieces& pieces) {
  const Shape& shape = graph.shape(pieces.peaks);
  const auto axis = static_cast<int>(shape.size()) - 1;
  const NodeId least = graph.constant(Scalar::from_double(DType::F32, std::numeric_limits<float>::lowest()), shape);
  const NodeId bases = graph.map(Max, {pieces.peaks, least});
  const auto weights = [&](NodeId x, NodeId base) {
    return graph.map(Exp, {graph.map(Sub, {x, along_last(graph, base, graph.shape(x))})});
  };
  const NodeId totals = graph.reduce(Reduction::Sum, weights(pieces.scores, bases), {axis + 1});
  return graph.reduce(Reduction::Sum, graph.map(Mul, {totals, weights(bases, pieces.peak)}), {axis});
}

}  // namespace

Computation split_softmax(const Computation& computation) {
  const Graph& before = computation.graph;
  std::unordered_map<NodeId, NodeId> peak_of_total;
  std::unordered_map<NodeId, Pieces> pieces;
  for (NodeId id = 0; id < before.size(); ++id) {
    const std::optional<Softmax> softmax = match_total_weight(before, id);
    if (!softmax || before.dtype(id) != DType::F32) continue;
    const TensorType& type = before.type(softmax->scores);
    if (softmax->axes != std::vector{type.rank() - 1} || type.shape.back() <= kLongestWhole) continue;
    peak_of_total[id] = softmax->peak;
    pieces.try_emplace(softmax->peak);
  }
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    if (pieces.contains(old)) return (pieces[old] = cut(graph, node.operands[0])).peak;
    return peak_of_total.contains(old) ? total_weight(graph, pieces[peak_of_total[old]]) : keep(graph, std::move(node));
  });
}

}  // namespace tjit
