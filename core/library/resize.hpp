#pragma once

#include "core/library/call.hpp"

namespace tjit::library {

/// The built-in function `resize`.
Value resize(Call& call);

}  // namespace tjit::library
