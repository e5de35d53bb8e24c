#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/scratch.hpp"

/// Each fuzzer defines this, and libFuzzer calls it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)

namespace tjit {

/// Hands `parse` the path of a file with these bytes. It may refuse them, but not as a bug in tjit.
inline int parse_as_file(const uint8_t* data, size_t size, void (*parse)(const std::string& path)) {
  static const Scratch kScratch;
  try {
    parse(kScratch.write("input", {reinterpret_cast<const char*>(data), size}));
  } catch (const Error& error) {
    if (error.status() == ExitStatus::Bug) throw;
  }
  return 0;
}

}  // namespace tjit
