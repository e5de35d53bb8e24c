#pragma once

#include "core/kernel/dialect.hpp"
#include "core/target/target.hpp"

namespace tjit {

/// C with the vector types of GCC and Clang, for the target's instruction set.
const Dialect& c_dialect(const Target& target);

}  // namespace tjit
