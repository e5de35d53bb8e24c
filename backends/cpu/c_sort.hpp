#pragma once

#include "core/kernel/dialect.hpp"

namespace tjit {

/// A merge sort on bitonic networks. It needs only shuffles, minima and maxima, so it serves every instruction set, and
/// no order of the keys slows it. Where few keys are kept, those that cannot be among them are dropped unsorted.
SortKernel c_sort_kernel(const Dialect& dialect, int vector_bytes, const op::Sort& sort, const TensorType& keys,
                         Prelude& prelude);

}  // namespace tjit
