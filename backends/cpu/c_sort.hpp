#pragma once

#include "core/kernel/dialect.hpp"

namespace tjit {

/// Insertion where few positions are kept, and otherwise a radix sort, in the thread's scratch memory.
SortKernel c_sort_kernel(std::string_view name, DType key, int64_t length, int64_t count, Prelude& prelude);

}  // namespace tjit
