#pragma once

#include <unordered_map>
#include <vector>

#include "core/kernel/memory_access.hpp"
#include "core/schedule/tile.hpp"

namespace tjit::loop {

/// What the lowering of one stage works with.
struct StageContext {
  Builder& builder;
  Indexer& indexer;
  const Target& target;
  const tile::Kernel& kernel;
  const tile::Stage& stage;
  const Indices& tiles;  ///< The number of the current tile along each grid axis.
  std::vector<tile::AxisSet> varies = tile::dependences(stage);
  Index thread;  ///< On a GPU, the thread's position in its group.

  /// One of the scheduler's indices that depends only on the tile.
  Index on_tile(const Index& index) const;
};

/// The part of a stage that one pass through its unrolled body covers.
struct Patch {
  struct Span {
    Index start;
    int64_t count = 1;
  };

  std::vector<Span> spans;
  /// On a GPU, a thread with no work of its own repeats another's, so that it can take part in exchanges and barriers.
  /// It stores only inside this region.
  Region owned;
};

/// One copy of the unrolled body: its number along each axis.
using Copy = std::vector<int>;

/// Computes a stage's values in one patch, each once for the copies that share it.
class StageBody {
 public:
  StageBody(const StageContext& context, const Patch& patch) : context_(context), patch_(patch) {}

  /// The copies that differ along `axes`, with the lane axis varying fastest.
  std::vector<Copy> copies(tile::AxisSet axes) const;
  /// How many of a copy's lanes hold elements.
  int live_lanes(const Copy& copy) const;

  Reg value(tile::ValueId id, const Copy& copy);
  /// For an accumulator, whose value the loops around the body provide.
  void set(tile::ValueId id, const Copy& copy, Reg reg) { known_[key(id, copy)] = reg; }
  /// Whether a scatter does anything in this patch; kNone for always.
  Reg is_stored() { return lanes_in(context_.stage.stores[0].region, Copy(context_.stage.rank())).condition; }
  /// Does the stage's stores, after all of its loads.
  void store();
  void prefetch();

 private:
  int copies_along(int axis) const;
  uint64_t key(tile::ValueId id, const Copy& copy) const;
  Index at(const Index& index, const Copy& copy);
  ActiveLanes lanes_in(const Region& region, const Copy& copy);
  /// An unrolled axis along which an access moves one element at a time, or -1.
  int consecutive_axis(const Index& position) const;
  ArrayAccess array(int number) const;
  Reg compute(const tile::Value& value, const Copy& copy);
  Index load_position(const tile::Value& value, const Copy& copy);
  Reg load(const tile::Value& value, const Copy& copy);
  void store(const tile::Store& store, tile::AxisSet axes);

  const StageContext& context_;
  const Patch& patch_;
  std::unordered_map<uint64_t, Reg> known_;
};

}  // namespace tjit::loop
