#include "core/schedule/cut.hpp"

#include <algorithm>

#include "core/support/math.hpp"

namespace tjit {

int64_t piece_length(int64_t extent, int64_t wanted, int64_t multiple) {
  constexpr int64_t kFurthest = 4096;
  const int64_t least = round_up(wanted, multiple);
  for (int64_t length = least; length < least + std::min(least, kFurthest); length += multiple) {
    if (extent % length == 0) return length;
  }
  return extent < least ? least : extent / (extent / least) / multiple * multiple;
}

NodeId extended(Graph& graph, NodeId x, int axis, int64_t length, Scalar filling) {
  Shape shape = graph.shape(x);
  shape[axis] = length;
  const Indices position = axis_variables(shape);
  if (filling.bits == 0) return graph.view(x, shape, position);
  const NodeId is_inside = graph.mask(Region::inside(position, graph.shape(x)), shape);
  return graph.map(ScalarOp::Select, {is_inside, graph.view(x, shape, position), graph.constant(filling, shape)});
}

NodeId Cut::fold(Graph& graph, NodeId x, int at) const {
  Shape shape = graph.shape(x);
  shape[at] = length;
  shape.insert(shape.begin() + at, pieces);
  return graph.reshape(graph.slice(x, at, 0, covered()), shape);
}

NodeId Cut::rest(Graph& graph, NodeId x, int at) const {
  return graph.slice(x, at, covered(), graph.shape(x)[at] - covered());
}

}  // namespace tjit
