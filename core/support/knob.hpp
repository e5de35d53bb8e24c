#pragma once
#include <cstdlib>
#include <string>
namespace tjit {
inline int knob(const char* name, int usual) {
  const char* set = std::getenv((std::string("K_") + name).c_str());
  return set != nullptr ? std::atoi(set) : usual;
}
}  // namespace tjit
