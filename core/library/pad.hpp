#pragma once

#include "core/library/call.hpp"

namespace tjit::library {

/// The built-in function `pad`.
Value pad(Call& call);

}  // namespace tjit::library
