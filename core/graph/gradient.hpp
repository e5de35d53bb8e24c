#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/graph/tensor.hpp"

namespace tjit {

/// Reverse-mode differentiation of one graph. Cotangents are kept, so all requests for one `y` share one sweep.
class Gradients {
 public:
  /// The gradient of the float scalar `y` by each of the float tensors `xs`, or nothing where no gradient reaches it.
  std::vector<std::optional<Tensor>> of(Tensor y, const std::vector<Tensor>& xs);

 private:
  /// For each `y`, the finished cotangent of each node that the sweep has passed.
  std::unordered_map<NodeId, std::unordered_map<NodeId, Tensor>> sweeps_;
};

}  // namespace tjit
