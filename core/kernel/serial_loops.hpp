#pragma once

#include "core/kernel/accumulators.hpp"

namespace tjit::loop {

/// All that a stage does for one patch of its parallel axes: its serial loops, if it has any, and its stores.
void run_patch(const StageContext& context, Patch patch);

/// Cuts a loop into nested runs that each add up in accumulators of their own, so that rounding errors do not drift.
class Runs {
 public:
  using Body = std::function<void(const Index& step, const Accumulators& accumulators)>;

  Runs() = default;
  /// `room` is the steps that the innermost accumulator can take, and becomes what is left of it for a loop around
  /// this.
  Runs(int64_t steps, int64_t& room);

  void run(Indexer& indexer, const Index& steps, const Accumulators& accumulators, const Body& body,
           int unroll = 0) const;

 private:
  std::vector<int64_t> lengths_;  ///< In steps, from the outermost in.
};

/// The whole steps along an axis that are needed, out of `steps`.
Index steps_within_limit(const StageContext& context, int axis, const Index& steps);
/// Where the part of an axis from `start` on is needed.
Region where_needed(const StageContext& context, int axis, int64_t start);

}  // namespace tjit::loop
