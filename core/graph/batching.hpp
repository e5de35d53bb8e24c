#pragma once

#include <unordered_map>
#include <vector>

#include "core/graph/tensor.hpp"

namespace tjit {

/// Turns a computation on one row into the same computation on every row of a batch, which is a new first axis.
class Batcher {
 public:
  Batcher(Graph& graph, int64_t length) : graph_(graph), length_(length) {}

  /// A new node that stands for any one row of `batch`.
  Tensor row_of(Tensor batch);
  /// `result` for every row. Only the nodes that depend on a row are rebuilt, each once.
  Tensor batch_of(Tensor result);

 private:
  bool varies(NodeId id) const { return batches_.contains(id); }
  /// The node with the batch axis, along which it is repeated if it does not vary.
  NodeId lifted(NodeId id) const;
  Indices lifted(const Indices& indices, bool with_batch_axis) const;
  NodeId rebuilt(NodeId id) const;
  NodeId rebuilt_view(NodeId id) const;
  NodeId rebuilt_derivative(const Node& node) const;

  Graph& graph_;
  int64_t length_;
  std::unordered_map<NodeId, NodeId> batches_;
  NodeId next_ = 0;  ///< Nodes before this one have been considered.
};

}  // namespace tjit
