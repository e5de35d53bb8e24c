#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/pipeline/backend.hpp"

namespace tjit::cpu {

std::vector<std::string> architecture_names();
/// The architectures that this processor runs, the best first.
std::vector<std::string> host_architectures();
/// An unknown name is the user's error.
Target target_for(std::string_view architecture);
/// The system's C compiler: $CC, else the first of cc, gcc and clang.
std::unique_ptr<Toolchain> make_toolchain(const Target& target);

}  // namespace tjit::cpu
