#pragma once

#include <map>
#include <optional>

#include "core/graph/tensor.hpp"

namespace tjit {

/// For each element of the source of the View `viewed`, the sum of `cotangent` over the places that read it.
/// A reshape gives a reshape, and an affine view a gathered sum. Only other maps and gathers need a Scatter.
Tensor view_adjoint(Tensor viewed, Tensor cotangent);

/// The adjoints of slices of one tensor that lie along one axis and do not overlap, as one Concat. Each on its own
/// would be as large as the whole, so a loop over the rows of a tensor would have a gradient of quadratic cost.
class SliceAdjoints {
 public:
  /// Takes the cotangent of a node, if that is such a slice.
  bool add(Tensor viewed, Tensor cotangent);
  /// The sum of all those adjoints, if there are any.
  std::optional<Tensor> total(Tensor source) const;

 private:
  int axis_ = 0;
  std::map<int64_t, Tensor> parts_;  ///< By where they start.
};

}  // namespace tjit
