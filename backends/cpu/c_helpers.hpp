#pragma once

#include <string>

#include "core/kernel/dialect.hpp"

namespace tjit {

enum class InstructionSet : uint8_t { Avx512, Avx2, Sse2, Neon };

constexpr int register_bytes_of(InstructionSet set) {
  return set == InstructionSet::Avx512 ? 64 : (set == InstructionSet::Avx2 ? 32 : 16);
}

/// The bodies of the small C functions that stand for instructions. Such a function calls its result type R, and its
/// operands a (of type A), b and c. For a memory access, `p` is the address, and `a` the vector of positions of a
/// gather or a scatter.

/// With the machine's own instructions, or empty if it has none for this.
std::string native_body(InstructionSet set, const Phrase& phrase, Prelude& prelude);
/// In plain C, one lane at a time where nothing better is portable.
std::string portable_body(InstructionSet set, const Phrase& phrase, Prelude& prelude);

}  // namespace tjit
