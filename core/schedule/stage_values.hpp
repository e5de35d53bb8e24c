#pragma once

#include <unordered_map>
#include <vector>

#include "core/schedule/inlining_policy.hpp"

namespace tjit::tile {

Value map_value(ScalarOp op, DType dtype, std::vector<ValueId> operands);
ValueId append(Stage& stage, Value value);

/// Writes the values of stages, users first. A stage requests an element of a node and gets a placeholder. When the
/// node's turn comes, its requests are answered either by loading it or by computing it, which requests its operands.
class StageValues {
 public:
  explicit StageValues(const Graph& graph) : graph_(graph), requests_(graph.size()) {}

  /// The stage must not move until the request is answered.
  ValueId request(NodeId id, Stage& stage, Indices indices, bool is_in_loop);
  const std::vector<Request>& requests_for(NodeId id) const { return requests_[id]; }
  void forget(NodeId id) { requests_[id] = {}; }

  /// Answers every request for a node with a load of its tensor.
  void load(NodeId id, TensorId tensor);
  /// Answers one request with the node's own operation.
  void compute(NodeId id, const Request& at);

  /// One of a view's or a scatter's indices, in the variables of the stage that asked. Its positions are the operands
  /// from `first` on, which are clamped to their ranges if `clamps`.
  Index resolve(const Index& index, const Node& node, int first, const Request& from, bool clamps);
  /// Null if the stage computes none so far.
  const Node* first_reduction_in(const Stage& stage) const;

 private:
  Value compute_view(const Node& node, const Request& at);
  Value compute_reduction(const Node& node, const Request& at);

  const Graph& graph_;
  std::vector<std::vector<Request>> requests_;
  std::unordered_map<const Stage*, const Node*> first_reductions_;
};

}  // namespace tjit::tile
