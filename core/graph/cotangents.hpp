#pragma once

#include "core/graph/tensor.hpp"

/// The derivative of each primitive. A cotangent is the gradient of the final scalar by a node.
namespace tjit {

/// Whether a gradient flows from a float node to its float operand `which`.
bool passes_gradient(const Node& node, int which);
/// What the cotangent `g` of `y` adds to that of its operand `which`.
Tensor operand_cotangent(Tensor y, Tensor g, int which);

}  // namespace tjit
