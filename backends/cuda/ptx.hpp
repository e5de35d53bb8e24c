#pragma once

#include <string>

#include "core/kernel/dialect.hpp"

namespace tjit::cuda {

/// An instruction that CUDA C++ lacks without its headers, as a call of a function that holds one line of PTX.
std::string spell_in_ptx(const Phrase& phrase, Prelude& prelude);

}  // namespace tjit::cuda
