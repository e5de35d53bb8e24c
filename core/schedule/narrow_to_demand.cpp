#include <algorithm>

#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

/// A range along each axis.
using Box = std::vector<Range>;

Box whole(const Shape& shape) {
  Box box;
  for (const int64_t extent : shape) box.push_back({0, extent - 1});
  return box;
}

Shape shape_of(const Box& box) {
  Shape shape;
  for (const Range& range : box) shape.push_back(range.high - range.low + 1);
  return shape;
}

/// The points of a box, in the variables of a tensor that holds just those.
Indices points_of(const Box& box) {
  Indices indices = axis_variables(shape_of(box));
  for (size_t axis = 0; axis < box.size(); ++axis) indices[axis] = indices[axis] + box[axis].low;
  return indices;
}

/// One of a view's indices at those points. Its positions stay as they are.
Index within(const Index& index, const Indices& points) {
  return index.substitute([&](const Atom& atom) {
    return atom.id < std::ssize(points) ? points[atom.id] : Index::variable(atom.id, atom.range);
  });
}

/// The part of a node that it will compute, given what its users read.
Box worth_computing(const Node& node, Box read) {
  if (node.is<op::Sort>()) read.back().low = 0;
  const bool can_narrow = node.is<op::Map>() || node.is<op::View>() || node.is<op::Sort>() || is_labelled(node);
  return can_narrow && element_count(shape_of(read)) <= node.type.size() / 2 ? read : whole(node.type.shape);
}

/// What a node reads of one operand to compute a part of itself.
Box read_by(const Graph& graph, const Node& node, const Box& own, size_t slot) {
  Box box = whole(graph.shape(node.operands[slot]));
  const auto* view = node.as<op::View>();
  if (node.is<op::Map>() || (view != nullptr && slot > 0)) return own;
  if (view != nullptr) {
    const Indices points = points_of(own);
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const Range range = within(view->indices[axis], points).range();
      box[axis] = {std::clamp<int64_t>(range.low, 0, box[axis].high),
                   std::clamp<int64_t>(range.high, 0, box[axis].high)};
    }
  } else if (node.is<op::Sort>()) {
    std::copy(own.begin(), own.end() - 1, box.begin());
  } else if (is_labelled(node)) {
    const std::vector<int> labels = labelled(graph, node).labels[slot];
    for (size_t axis = 0; axis < box.size(); ++axis)
      box[axis] = labels[axis] < node.type.rank() ? own[labels[axis]] : box[axis];
  }
  return box;
}

std::vector<Box> computed_parts(const Computation& computation) {
  const Graph& graph = computation.graph;
  std::vector<std::optional<Box>> read(graph.size());
  for (const NodeId result : computation.results) read[result] = whole(graph.shape(result));
  std::vector<Box> parts(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    const std::optional<Box>& wanted = read[id];
    if (!wanted) continue;
    const Node& node = graph[id];
    parts[id] = worth_computing(node, *wanted);
    for (size_t slot = 0; slot < node.operands.size(); ++slot) {
      Box box = read_by(graph, node, parts[id], slot);
      const Box earlier = read[node.operands[slot]].value_or(box);
      for (size_t axis = 0; axis < box.size(); ++axis)
        box[axis] = {std::min(box[axis].low, earlier[axis].low), std::max(box[axis].high, earlier[axis].high)};
      read[node.operands[slot]] = std::move(box);
    }
  }
  return parts;
}

/// Indices into a tensor, as indices into the part of it that is computed.
Indices into_part(Indices indices, const Box& part) {
  for (size_t axis = 0; axis < part.size(); ++axis) indices[axis] = indices[axis] - part[axis].low;
  return indices;
}

}  // namespace

Computation narrow_to_demand(const Computation& computation) {
  const Graph& before = computation.graph;
  const std::vector<Box> parts = computed_parts(computation);
  return rewrite(computation, [&](Graph& graph, Node node, NodeId old) {
    node.type.shape = shape_of(parts[old]);
    if (auto* sort = std::get_if<op::Sort>(&node.op)) sort->count = node.type.shape.back();
    for (size_t slot = 0; slot < node.operands.size(); ++slot) {
      const Box& held = parts[before[old].operands[slot]];
      if (auto* view = std::get_if<op::View>(&node.op); view != nullptr && slot == 0) {
        const auto moved = [points = points_of(parts[old])](const Index& index) { return within(index, points); };
        std::ranges::transform(view->indices, view->indices.begin(), moved);
        *view = {into_part(view->indices, held), view->region.transformed(moved)};
      } else if (const Box read = read_by(before, before[old], parts[old], slot); read != held) {
        node.operands[slot] = graph.view(node.operands[slot], shape_of(read), into_part(points_of(read), held));
      }
    }
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
