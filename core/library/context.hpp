#pragma once

#include <vector>

#include "core/graph/gradient.hpp"
#include "core/graph/tensor.hpp"
#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// The graph that the library adds to, and what it needs from whoever knows the program's variables.
class Context {
 public:
  explicit Context(Graph& graph) : graph_(graph) {}
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context() = default;

  /// The Parameter of a new nameless weight that holds `data`.
  virtual NodeId literal(HostTensor data) = 0;
  /// The value of a node that is used as a shape, an axis or the like. Fails if it is not known at compile time.
  virtual HostTensor read(NodeId node) = 0;
  virtual int replicas() const = 0;

  Graph& graph() { return graph_; }
  Gradients& gradients() { return gradients_; }
  /// The nodes that stand for one row of the arguments of each `vmap` in progress. They have no value to read.
  std::vector<NodeId>& mapped_rows() { return mapped_rows_; }
  /// How many iterations `fold` has unrolled so far.
  int64_t& unrolled() { return unrolled_; }

 private:
  Graph& graph_;
  Gradients gradients_;
  std::vector<NodeId> mapped_rows_;
  int64_t unrolled_ = 0;
};

}  // namespace tjit
