#pragma once

#include <string>
#include <vector>

namespace tjit {

/// Where the user wrote a node: in a definition, in a call of one of their functions, or in a local of such a call.
/// The derivative of one of those is an origin too.
struct Origin {
  std::string name;
  std::string file;  ///< Of a definition.
  int line = 0;
  int column = 0;
  int parent = 0;  ///< The origin that made the call, or the call that has the local. A definition has none.
};

/// Number 0 is nameless, and a parent comes before its children.
using Origins = std::vector<Origin>;

/// The definition that an origin is, or lies within.
int definition_of(const Origins& origins, int origin);
bool lies_within(const Origins& origins, int origin, int outer);
/// Such as "logits/block#3/h", for the local `h` in the third call of `block` that `logits` makes.
std::string path_of(const Origins& origins, int origin);
/// The path and the line, such as "logits/block#3/h:22", with nothing in it that could end a line.
std::string label_of(const Origins& origins, int origin);

}  // namespace tjit
