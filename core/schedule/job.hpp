#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit {

/// What one procedure must do: get from nodes that are already in buffers to those that should be.
struct Job {
  struct Given {
    int buffer = -1;
    bool is_fixed = false;
  };
  struct Result {
    NodeId node = 0;
    int buffer = -1;
  };

  std::unordered_map<NodeId, Given> given;
  std::vector<Result> results;
};

struct ScheduleOptions {
  Target target;
  bool fuses = true;
  bool prepares_weights = false;  ///< Pack fixed tensors once, ahead of the steps. Never changes a result.
  bool allows_tf32 = false;
  std::unordered_set<NodeId> pinned;  ///< See pin_shared_sums.
};

/// Whether a node was computed where it is used or stored in `tensor`, and why.
struct Decision {
  NodeId node = 0;
  tile::TensorId tensor = -1;
  std::string_view reason;
};

}  // namespace tjit
