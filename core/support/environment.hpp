#pragma once

#include <cstdlib>
#include <string>

namespace tjit {

/// A variable that is empty counts as unset.
inline std::string environment_variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? otherwise : value;
}

}  // namespace tjit
