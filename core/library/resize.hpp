#pragma once

#include "core/library/builtin.hpp"

namespace tjit::library {

/// The built-in function `resize`.
Value resize(Call& call);

}  // namespace tjit::library
