#pragma once

#include <string>

#include "core/graph/node.hpp"

namespace tjit {

/// How the kernel for a Sort shares out its work: `parts` items for each piece of each row.
struct SortItems {
  op::Sort sort;
  TensorType keys;
  int64_t parts = 1;

  int64_t count() const;
  /// C statements that find the work of `item`. They declare the pointers `from`
  /// and `to` to its piece, the piece's `length`, and which `part` of it this is.
  std::string locate() const;
};

}  // namespace tjit
