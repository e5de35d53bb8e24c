#pragma once

#include "core/graph/computation.hpp"

namespace tjit {

/// Fuses each f32 or f64 product into the addition that is its only use. The C and CUDA compilers are told not to,
/// because they would also fuse one copy of a shared product and not another.
Computation form_multiply_adds(const Computation& computation);

}  // namespace tjit
