#pragma once

#include <initializer_list>
#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// A node together with its graph, so that compositions read as formulas.
class Tensor {
 public:
  Tensor(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  NodeId id() const { return id_; }
  const Node& node() const { return (*graph_)[id_]; }
  const TensorType& type() const { return node().type; }
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int rank() const { return type().rank(); }
  int64_t size() const { return type().size(); }
  /// The length of an axis; a negative one counts from the end.
  int64_t extent(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  /// Another node of the same graph.
  Tensor sibling(NodeId id) const { return {*graph_, id}; }
  Tensor operand(int which) const { return sibling(node().operands[which]); }

 private:
  Graph* graph_;
  NodeId id_;
};

}  // namespace tjit
