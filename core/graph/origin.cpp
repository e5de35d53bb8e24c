#include "core/graph/origin.hpp"

#include "core/support/format.hpp"
#include "core/support/text.hpp"

namespace tjit {

int definition_of(const Origins& origins, int origin) {
  while (origins[origin].parent != 0) origin = origins[origin].parent;
  return origin;
}

bool lies_within(const Origins& origins, int origin, int outer) {
  while (origin > outer) origin = origins[origin].parent;
  return origin == outer;
}

std::string path_of(const Origins& origins, int origin) {
  std::string path = origins[origin].name;
  while ((origin = origins[origin].parent) != 0) path.insert(0, origins[origin].name + '/');
  return path;
}

std::string label_of(const Origins& origins, int origin) {
  return fmt::format("{}:{}", printable(path_of(origins, origin)), origins[origin].line);
}

}  // namespace tjit
