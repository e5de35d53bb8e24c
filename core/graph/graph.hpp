#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "core/graph/node.hpp"
#include "core/graph/origin.hpp"

namespace tjit {

/// Nodes in topological order. They never change or move once added, and equal nodes are not merged, so that a
/// gradient can tell them apart. The builders check their contracts as bugs: user errors are found before this level,
/// except that a tensor of 2^63 bytes or more is refused here.
class Graph {
 public:
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const TensorType& type(NodeId id) const { return nodes_[id].type; }
  const Shape& shape(NodeId id) const { return nodes_[id].type.shape; }
  DType dtype(NodeId id) const { return nodes_[id].type.dtype; }
  int size() const { return static_cast<int>(nodes_.size()); }

  const Origins& origins() const { return origins_; }
  int add_origin(Origin origin);
  /// Forgets the newest origin, which no node may have.
  void drop_origin() { origins_.pop_back(); }
  /// New nodes get this origin. Origin 0 is nameless.
  void set_origin(int origin) { origin_ = origin; }
  int origin() const { return origin_; }
  /// No nodes, and the same origins.
  Graph empty_copy() const;

  NodeId add(Op op, TensorType type, std::vector<NodeId> operands);

  NodeId parameter(int variable, TensorType type);
  NodeId constant(Scalar value, Shape shape = {});
  NodeId iota(Index value, TensorType type);
  NodeId mask(Region region, Shape shape);
  /// Any scalar operation but the two casts.
  NodeId map(ScalarOp op, std::vector<NodeId> operands);
  NodeId cast(NodeId x, DType dtype);
  NodeId bitcast(NodeId x, DType dtype);
  /// Zero wherever the indices leave `x`, or outside `region`.
  NodeId view(NodeId x, Shape shape, Indices indices, Region region = {});
  NodeId gather(NodeId x, Shape shape, Indices indices, const std::vector<NodeId>& positions);
  NodeId reshape(NodeId x, Shape shape);
  /// Axis `i` of `x` becomes axis `axes[i]` of the result, or is stretched along it if it has one element.
  NodeId broadcast(NodeId x, Shape shape, const std::vector<int>& axes);
  NodeId slice(NodeId x, int axis, int64_t start, int64_t length);
  NodeId concat(std::vector<NodeId> parts, int axis);
  NodeId reduce(Reduction reduction, NodeId x, std::vector<int> axes);
  NodeId contract(NodeId left, std::vector<int> left_labels, NodeId right, std::vector<int> right_labels, int rank);
  NodeId scan(Reduction reduction, NodeId x, int axis);
  NodeId scatter(NodeId base, NodeId updates, Indices indices, const std::vector<NodeId>& positions, bool adds);
  NodeId sort(NodeId keys, op::Sort how);
  NodeId check(NodeId index, Range allowed, std::string complaint);
  NodeId all_reduce(Reduction reduction, NodeId x);
  NodeId with_derivative(NodeId value, const std::vector<NodeId>& inputs, op::Derivative::Rule rule);

 private:
  std::deque<Node> nodes_;
  Origins origins_{Origin{}};
  int origin_ = 0;
};

/// The operands that a node's value depends on.
inline std::span<const NodeId> value_operands(const Node& node) {
  return std::span(node.operands).first(node.is<op::Derivative>() ? 1 : node.operands.size());
}
/// For each node, whether any of `roots` depends on it.
std::vector<bool> reachable(const Graph& graph, std::span<const NodeId> roots);
/// The view that a node is, if that is no gather and has no padding. Otherwise null.
const op::View* as_plain_view(const Node& node);
/// Whether a node is a view that keeps every element in its row-major place.
bool is_reshape(const Graph& graph, const Node& node);
/// The extent of each of a contraction's labels.
Shape label_extents(const Graph& graph, const Node& contraction);
/// The value that changes nothing. For the Arg forms, that of the values compared.
Scalar identity_of(Reduction reduction, DType dtype);
/// The operation that combines two partial results. For the Arg forms, that of the values compared.
ScalarOp combiner_of(Reduction reduction);
std::string_view name_of(Reduction reduction);
/// The primitive with all its attributes, such as "reduce sum [1]". Two primitives differ if and only if these do.
std::string to_string(const Op& op);

}  // namespace tjit
