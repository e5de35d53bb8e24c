#pragma once

#include "core/kernel/dialect.hpp"

namespace tjit {

/// A block sorts a piece in shared memory, which must hold it. In a merge each thread places one key.
SortKernel cuda_sort_kernel(const op::Sort& sort, const TensorType& keys, Prelude& prelude);

}  // namespace tjit
