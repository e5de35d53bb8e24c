#pragma once

#include "core/library/call.hpp"

namespace tjit::library {

/// The built-in function `attention`.
Value attention(Call& call);

}  // namespace tjit::library
