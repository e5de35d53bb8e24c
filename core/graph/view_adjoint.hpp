#pragma once

#include "core/graph/tensor.hpp"

namespace tjit {

/// For each element of the source of the View `viewed`, the sum of `cotangent` over the places that read it.
/// A reshape gives a reshape, and an affine view a gathered sum. Only other maps and gathers need a Scatter.
Tensor view_adjoint(Tensor viewed, Tensor cotangent);

}  // namespace tjit
