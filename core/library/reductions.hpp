#pragma once

#include "core/graph/formula.hpp"

namespace tjit::library {

/// The mean of a float tensor over ascending axes, which it drops.
Tensor mean_over(Tensor x, const Axes& axes);
/// `x` less that mean.
Tensor centred(Tensor x, const Axes& axes);

}  // namespace tjit::library
