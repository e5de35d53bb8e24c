#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// The slack of an element that a correct backend could give any value.
constexpr double kUnknown = std::numeric_limits<double>::infinity();
/// The slack of a zero whose sign is unspecified.
constexpr double kEitherSign = std::numeric_limits<double>::denorm_min();

/// The reference interpreter's value, and for each element how far from it a correct backend may be.
/// With a slack of 0 the bits must be the same, unless both are NaN.
struct Expectation {
  HostTensor value;
  std::vector<double> slack;

  static Expectation exactly(const HostTensor& value) { return {value, std::vector<double>(value.type().size())}; }
};

/// How far a product may round its factors.
struct ProductFreedom {
  bool allows_tf32 = false;
  /// Factors that are computed on the way, as attention's probabilities are, may be rounded to this.
  DType working_type = DType::F64;
};

/// Carries the freedoms that the numerics allow through a graph: fused products, regrouped sums, and math functions
/// that are a few ulp off. No fixed tolerance could do that, because a graph may magnify a rounding without
/// limit, as floor(sum(x)) does, or may leave no room at all.
std::vector<Expectation> expect_nodes(const Graph& graph, std::span<const NodeId> roots,
                                      const std::function<Expectation(int variable)>& read,
                                      const ProductFreedom& freedom = {});

}  // namespace tjit
