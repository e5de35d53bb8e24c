#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/target/target.hpp"

/// The instruction sets that kernels can be compiled for.
namespace tjit::cpu {

std::vector<std::string> architecture_names();
/// The architectures that this processor runs, the best first.
std::vector<std::string> host_architectures();
/// An unknown name is the user's error.
Target target_for(std::string_view architecture);
/// For GCC or Clang, between spaces.
std::string_view compiler_flags_for(const Target& target);

}  // namespace tjit::cpu
