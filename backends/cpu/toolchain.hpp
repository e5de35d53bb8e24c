#pragma once

#include <memory>

#include "core/pipeline/backend.hpp"

namespace tjit::cpu {

/// The system's C compiler: $CC, else the first of cc, gcc and clang.
std::unique_ptr<Toolchain> make_toolchain(const Target& target);

}  // namespace tjit::cpu
