#pragma once

#include <functional>

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// Copies values from one stage to the end of another: operands first, equal values once, and unused ones not at all.
class StageCopier {
 public:
  /// Offered each load, with its indices already translated. It may answer with another of the target's values.
  using LoadHook = std::function<std::optional<ValueId>(const Value& load)>;

  /// `axes` gives each axis of `source` in the variables of `target`.
  StageCopier(const Stage& source, Stage& target, Indices axes, LoadHook hook = {});

  ValueId copy(ValueId id);
  Indices translate(const Indices& indices);
  void copy_stores();

 private:
  Index translate(const Index& index);
  Value translated(Value value);
  ValueId add(Value value);

  const Stage& source_;
  Stage& target_;
  Indices axes_;
  LoadHook hook_;
  std::vector<ValueId> copies_;
};

/// The same work over other axes, of which the first `parallel` are. `values` gives each old axis in the new ones.
Stage with_axes(const Stage& stage, std::vector<Axis> axes, int parallel, const Indices& values);
/// With its values in order, and only those that a store needs.
Stage compacted(const Stage& stage);

}  // namespace tjit::tile
