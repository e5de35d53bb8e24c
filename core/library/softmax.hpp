#pragma once

#include "core/graph/formula.hpp"

namespace tjit::library {

// Of an f32 or f64 tensor, over ascending axes.

Tensor softmax_over(Tensor x, const Axes& axes);
Tensor log_softmax_over(Tensor x, const Axes& axes);

}  // namespace tjit::library
