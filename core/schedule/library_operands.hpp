#pragma once

#include <functional>
#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// A stack of matrices within a stored node.
struct LibraryOperand {
  NodeId source = 0;
  Index position;  ///< Of element (i0, i1, i2).
};

/// Where the matrix library finds the two factors of a product. It widens halves and follows strides itself, so such
/// casts and views are passed over, unless they are in memory already.
std::vector<LibraryOperand> library_operands(const Graph& graph, const Node& product,
                                             const std::function<bool(NodeId)>& is_given);

}  // namespace tjit
