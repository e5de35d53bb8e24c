#include <algorithm>
#include <numeric>

#include "core/schedule/gpu/restructure.hpp"

namespace tjit {
namespace {

/// A search multiplies the work by the number of places. That repays up to this many, or while it takes microseconds.
constexpr int64_t kFewPlaces = 256;
constexpr double kLittleWork = 1 << 28;
/// It also visits the whole destination, at about this many elements in the time that a scatter takes for one update.
constexpr int64_t kElementsForAnUpdate = 1 << 16;

std::optional<NodeId> search(Graph& graph, const Node& node, const op::Scatter& scatter) {
  const Shape& updates = graph.shape(node.operands[1]);
  const auto rank = static_cast<int>(updates.size());
  std::vector<int> followed(rank, -1);
  std::vector<int> searched;
  int64_t places = 1;
  for (int axis = 0; axis < node.type.rank(); ++axis) {
    const int variable = scatter.indices[axis].as_variable();
    const int64_t extent = node.type.shape[axis];
    if (variable >= rank) {
      searched.push_back(axis);
      places *= extent;
    } else if (variable >= 0 && followed[variable] < 0 && updates[variable] == extent) {
      followed[variable] = axis;
    } else if (extent > 1) {
      return std::nullopt;
    }
  }
  const double work = static_cast<double>(places) * static_cast<double>(element_count(updates));
  if (searched.empty() || (places > kFewPlaces && work > kLittleWork)) return std::nullopt;

  // The axes that are summed over, and then the result's.
  std::vector<int> summed(std::ranges::count(followed, -1));
  std::iota(summed.begin(), summed.end(), 0);
  const Indices place = axis_variables(node.type.shape, static_cast<int>(summed.size()));
  Shape shape;
  Indices source;
  for (int axis = 0; axis < rank; ++axis) {
    source.push_back(followed[axis] >= 0 ? place[followed[axis]]
                                         : Index::variable(static_cast<int>(shape.size()), updates[axis]));
    if (followed[axis] < 0) shape.push_back(updates[axis]);
  }
  if (node.type.size() / kElementsForAnUpdate > element_count(shape)) return std::nullopt;
  shape.insert(shape.end(), node.type.shape.begin(), node.type.shape.end());
  NodeId term = graph.view(node.operands[1], shape, source);
  for (const int axis : searched) {
    const NodeId position = graph.view(node.operands[2 + scatter.indices[axis].as_variable() - rank], shape, source);
    const NodeId is_here =
        graph.map(ScalarOp::Eq, {graph.cast(position, DType::I32), graph.iota(place[axis], {DType::I32, shape})});
    term = graph.map(ScalarOp::Select, {is_here, term, graph.constant({node.type.dtype, 0}, shape)});
  }
  return graph.map(ScalarOp::Add, {node.operands[0], graph.reduce(Reduction::Sum, term, summed)});
}

}  // namespace

Computation search_small_scatters(const Computation& computation) {
  return rewrite(computation, [&](Graph& graph, Node node, NodeId) {
    const auto* scatter = node.as<op::Scatter>();
    const std::optional<NodeId> better =
        scatter != nullptr && scatter->adds ? search(graph, node, *scatter) : std::nullopt;
    return better ? *better : keep(graph, std::move(node));
  });
}

}  // namespace tjit
