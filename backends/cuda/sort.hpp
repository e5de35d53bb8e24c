#pragma once

#include "core/kernel/dialect.hpp"

namespace tjit {

/// See `Dialect::sort_kernel`.
SortKernel cuda_sort_kernel(std::string_view name, DType key, int64_t length, int64_t count, Prelude& prelude);

}  // namespace tjit
