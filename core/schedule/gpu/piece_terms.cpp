#include <algorithm>

#include "core/schedule/gpu/restructure.hpp"
#include "core/support/math.hpp"

namespace tjit {

int64_t gpu_piece_terms(const Node& node, const Labelled& form, bool is_down_columns, const Target& target) {
  const int rank = node.type.rank();
  const int64_t terms = element_count({form.extents.begin() + rank, form.extents.end()});
  const bool is_product = node.is<op::Contract>() && least_reuse(form, rank) >= 12;
  // The fewest results that a group computes at a good rate, and the terms of each that take it as long as a launch.
  const int64_t results = std::min<int64_t>(node.type.size(), is_product ? 1024 : is_down_columns ? 8 : 1);
  const int64_t brief = (is_product ? 1 << 20 : 1 << 14) / results;
  const int64_t groups = node.type.size() / results;
  const int64_t wanted = int64_t{target.processors} * (is_product ? 2 : 4);
  if (groups >= wanted || terms < 3 * brief) return 0;
  // Pieces allow tiles that share more, and wider reads.
  const int64_t pieces = ceil_div(wanted * (results > 1 ? 16 : 2), groups);
  return std::max(terms / pieces, brief / 4);
}

}  // namespace tjit
