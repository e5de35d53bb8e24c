#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

/// From `start` along an axis, up to the next piece, an index is this affine one.
struct Piece {
  int64_t start;
  Index index;
};

/// Finds the end of each piece by bisection. Gives nothing if it takes more than a few.
std::vector<Piece> straight_pieces(const Index& index, int axis, int64_t extent) {
  const auto over = [&](int64_t first, int64_t last) {
    return index.substitute(axis, Index::variable(axis, Range{first, last}));
  };
  std::vector<Piece> pieces;
  for (int64_t start = 0; start < extent;) {
    if (std::ssize(pieces) == kTinyExtent) return {};
    int64_t last = start;
    for (int64_t beyond = extent; beyond - last > 1;) {
      const int64_t middle = last + (beyond - last) / 2;
      (over(start, middle).is_affine() ? last : beyond) = middle;
    }
    pieces.push_back({start, over(start, last).substitute(axis, Index::variable(axis, extent))});
    start = last + 1;
  }
  return pieces;
}

NodeId straighten(Graph& graph, Node node) {
  constexpr int64_t kShortestRow = 16;
  const auto* view = node.as<op::View>();
  const int axis = node.type.rank() - 1;
  const bool is_bent = view != nullptr && node.operands.size() == 1 && axis >= 0 &&
                       node.type.shape[axis] >= kShortestRow && !view->indices.empty() &&
                       !view->indices.back().is_linear_in(axis) && !is_reshape(graph, node);
  const std::vector<Piece> pieces =
      is_bent ? straight_pieces(view->indices.back(), axis, node.type.shape[axis]) : std::vector<Piece>();
  if (pieces.empty()) return keep(graph, std::move(node));
  NodeId joined = 0;
  for (const auto& [start, index] : pieces) {
    Indices indices = view->indices;
    indices.back() = index;
    const NodeId part = graph.view(node.operands[0], node.type.shape, indices, view->region);
    const NodeId is_reached =
        graph.mask(Region::where(Index::variable(axis, node.type.shape[axis]) - start), node.type.shape);
    joined = start == 0 ? part : graph.map(ScalarOp::Select, {is_reached, part, joined});
  }
  return joined;
}

}  // namespace

Computation straighten_views(const Computation& computation) {
  return rewrite(computation, [](Graph& graph, Node node, NodeId) { return straighten(graph, std::move(node)); });
}

}  // namespace tjit
