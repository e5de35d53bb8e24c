#pragma once

#include <deque>

#include "core/runtime/replica.hpp"

namespace tjit {

/// Carries out all_reduce. It has a slot of pinned memory for every replica of every rank, and combines the slots on
/// the host in replica order, so the bits do not depend on how the replicas are spread over streams, devices and ranks.
class MergeBuffer {
 public:
  /// Checks each all_reduce of the plan, and makes room for the largest. `replicas` counts those of all ranks.
  MergeBuffer(const plan::Plan& plan, Device& device, int replicas);

  /// Waits for this rank's replicas to reach the launch, and queues the result back to each.
  void all_reduce(const plan::Launch& launch, std::deque<Replica>& replicas);

  Tree describe() const;

 private:
  const plan::Plan& plan_;
  int replicas_;
  Memory slots_;
  Memory merged_;
  int64_t merges_ = 0;
};

}  // namespace tjit
