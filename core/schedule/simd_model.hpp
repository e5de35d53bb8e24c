#pragma once

#include <vector>

#include "core/schedule/access_pattern.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// How long a stage takes on a core that does two vector operations and two loads a cycle. It is made for one choice of
/// lanes, and follows the stage's unrolling as that changes.
class SimdModel {
 public:
  SimdModel(const Stage& stage, const std::vector<AxisSet>& varies, const Tensors& tensors, const Target& target);

  /// How far it can pay to unroll an axis other than the lane axis.
  int most_unrolling(int axis) const;
  /// Infinite if the accumulators do not fit in registers.
  double cycles() const;

 private:
  /// The cycles of one access: those that overlap with arithmetic, and those that add to it.
  struct Cost {
    double overlapped = 0;
    double added = 0;
  };

  /// Of the whole stage. The first four are in cycles.
  struct Totals {
    double arithmetic = 0;
    double memory = 0;
    double latency = 0;  ///< Of its longest chain of accumulations.
    double shuffling = 0;
    double accumulators = 0;
    double instructions = 0;
  };

  AxisSet lane_set() const { return stage_.lane_axis < 0 ? 0 : AxisSet{1} << stage_.lane_axis; }
  bool is_in_loop(AxisSet axes) const { return (axes & stage_.serial_axes()) != 0; }
  double copies(AxisSet axes) const;
  double executions(AxisSet axes, bool is_in_loop) const;
  double passes() const { return executions(0, true); }
  double loop_overhead() const;
  double crossing_cost(double operation) const;
  double shuffling_cost(const AccessPattern& access, bool may_transpose) const;
  double walking_cost(const AccessPattern& access) const;
  bool crowds_one_set(const AccessPattern& access) const;
  Cost access_cost(const AccessPattern& access) const;
  double operand_registers() const;
  double weight_in_code(AxisSet axes) const;
  void add_values(Totals& totals) const;
  void add_accesses(Totals& totals) const;

  const Stage& stage_;
  const std::vector<AxisSet>& varies_;
  const Target& target_;
  std::vector<AccessPattern> accesses_;
  std::vector<double> costs_;  ///< Of each value, in instructions.
};

}  // namespace tjit::tile
