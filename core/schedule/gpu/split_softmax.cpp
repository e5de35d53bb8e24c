
#include <limits>
#include <unordered_map>

#include "core/schedule/cut.hpp"
#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/softmax_pattern.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

using enum ScalarOp;

constexpr int64_t kPiece = 4096;

/// For each node, how many of its users read all of it. One that only a gather reads is computed in those places alone.
std::vector<int> count_whole_reads(const Computation& computation) {
  const Graph& graph = computation.graph;
  std::vector<int> reads(graph.size());
  for (const NodeId result : computation.results) ++reads[result];
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    const bool is_gather = node.is<op::View>() && node.operands.size() > 1;
    if (is_gather || (reads[id] == 0 && (node.is<op::Map>() || node.is<op::View>()))) continue;
    for (const NodeId operand : node.operands) ++reads[operand];
  }
  return reads;
}

/// A group holds a row of two pieces with ease. Eight fill its registers, and their weights most of a processor's
/// scratch memory, which pays if it spares a second pass and there are rows enough for all processors.
bool is_held_whole(const TensorType& scores, bool is_read_again, const Target& target) {
  const int64_t length = scores.shape.back();
  const bool has_many_rows = scores.size() >= 2 * length * target.processors;
  const bool has_room = length * bytes_of(scores.dtype) <= target.max_scratch_bytes * 2 / 3;
  return length <= kPiece * (is_read_again && has_many_rows && has_room ? 8 : 2);
}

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
  const int64_t count = ceil_div(shape[axis], kPiece);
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

Computation split_softmax(const Computation& computation, const Target& target) {
  const Graph& before = computation.graph;
  const std::vector<int> reads = count_whole_reads(computation);
  std::unordered_map<NodeId, NodeId> peak_of_total;
  std::unordered_map<NodeId, Pieces> pieces;
  for (NodeId id = 0; id < before.size(); ++id) {
    const std::optional<Softmax> softmax = match_total_weight(before, id);
    if (!softmax || before.dtype(id) != DType::F32) continue;
    const TensorType& type = before.type(softmax->scores);
    const bool is_read_again = reads[softmax->weights] > 1 || reads[before[softmax->weights].operands[0]] > 1;
    if (softmax->axes != std::vector{type.rank() - 1} || is_held_whole(type, is_read_again, target)) continue;
    peak_of_total[id] = softmax->peak;
    pieces.try_emplace(softmax->peak);
  }
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    if (pieces.contains(old)) return (pieces[old] = cut(graph, node.operands[0])).peak;
    return peak_of_total.contains(old) ? total_weight(graph, pieces[peak_of_total[old]]) : keep(graph, std::move(node));
  });
}

}  // namespace tjit
