#pragma once

#include "core/library/conversion.hpp"

namespace tjit::library {

/// `a @ b`, with promotion.
Tensor matrix_product(Context& context, const Value& left, const Value& right);
/// `a @ b`, or `a @ b.mT` if `transposes`, for operands of one dtype. Leading axes broadcast.
Tensor matrix_product(Tensor a, Tensor b, bool transposes = false);

}  // namespace tjit::library
