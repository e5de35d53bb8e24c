#pragma once

#include <string_view>
#include <vector>

#include "core/schedule/inline_costs.hpp"
#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit {

/// A stage's need for one element of a node. The value is a placeholder until the node's turn comes.
struct Request {
  tile::Stage* stage = nullptr;
  tile::ValueId value = 0;
  Indices indices;
  bool is_in_loop = false;  ///< It is needed at each point of the serial axes.
};

struct Verdict {
  bool is_inlined = false;
  std::string_view reason;
};

/// Whether a map or a view is better computed by each stage that needs it than stored.
Verdict judge_elementwise(const Graph& graph, const Node& node, InlineCost cost, const std::vector<Request>& requests,
                          const Target& target);

/// Whether a reduction can run inside the stage that needs it, which then holds `resident` already, if not null.
Verdict judge_reduction(const Graph& graph, const Node& node, const std::vector<Request>& requests,
                        const Node* resident);

}  // namespace tjit
