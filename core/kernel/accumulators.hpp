#pragma once

#include <vector>

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// The variables in which one patch of a stage reduces or scans: one for each accumulating value and copy.
class Accumulators {
 public:
  /// Declares them, at their identities: for the values that keep just these serial axes.
  Accumulators(const StageContext& context, const Patch& patch, tile::AxisSet kept = 0);

  /// The same, but with fresh variables for the float sums, to be absorbed after a run of terms.
  Accumulators partial() const;
  void absorb(const Accumulators& partial) const;

  /// Adds the terms of one patch of the serial axes. A scan then tells `body` its running values.
  void add(StageBody& body) const;
  /// Combines the lanes, copies and threads along the serial axes, and tells `body` the results.
  void finish(StageBody& body) const;
  /// The values that accumulate.
  std::vector<tile::ValueId> values() const;
  /// Calls `visit` with each variable, for those who add to them in other ways.
  void for_each(const std::function<void(tile::ValueId id, const Copy& copy, Reg variable)>& visit) const;

 private:
  /// A value, and for an Arg form, where it was found.
  struct Partial {
    Reg value = kNone;
    Reg position = kNone;
  };
  struct Slot {
    tile::ValueId id;
    Copy copy;
    Partial variables;
  };

  const tile::Value& value_of(const Slot& slot) const { return context_.stage.values[slot.id]; }
  DType term_dtype(const Slot& slot) const { return context_.stage.values[value_of(slot).operands[0]].dtype; }
  bool crosses_lanes() const { return context_.stage.is_serial(context_.stage.lane_axis) && context_.stage.lanes > 1; }
  Reg identity(const Slot& slot) const;
  bool is_identity(const Slot& slot, tile::ValueId id) const;
  Partial read(const Slot& slot) const;
  Reg combine(const Slot& slot, Reg a, Reg b) const;
  Reg beats(const Slot& slot, Reg a, Reg b) const;
  Partial combine(const Slot& slot, Partial a, Partial b) const;
  Reg exchange(Reg x, int distance) const;
  /// Combines `count` lanes or threads of a warp that lie `stride` apart.
  Partial butterfly(const Slot& slot, Partial partial, int stride, int count) const;
  void across_threads(std::vector<Partial>& totals) const;
  void add_term(const Slot& slot, StageBody& body, const Copy& copy, Reg mask) const;
  Reg scan_lanes(const Slot& slot, Reg term, Reg own) const;
  void scan_threads(const Slot& slot, StageBody& body) const;

  const StageContext& context_;
  tile::AxisSet summed_;
  std::vector<Slot> slots_;
};

}  // namespace tjit::loop
