#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tests/scratch.hpp"

/// Each fuzzer defines this, and libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)

namespace tjit {

inline std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// `parse` may refuse its input, but not as a bug in tjit.
int allowing_refusal(auto parse) {
  try {
    parse();
  } catch (const Error& error) {
    if (error.status() == ExitStatus::Bug) throw;
  }
  return 0;
}

/// Hands `parse` the path of a file with these bytes.
inline int parse_as_file(std::string_view bytes, void (*parse)(const std::string& path)) {
  static const Scratch kScratch;
  return allowing_refusal([&] { parse(kScratch.write("input", bytes)); });
}

}  // namespace tjit
