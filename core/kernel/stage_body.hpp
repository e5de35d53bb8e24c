#pragma once

#include <unordered_map>
#include <vector>

#include "core/kernel/memory_access.hpp"
#include "core/schedule/tile.hpp"

namespace tjit::loop {

/// The part of a stage that one pass through its unrolled body covers.
struct Patch {
  /// `count` elements, in runs of `run` that lie `stride` apart.
  struct Span {
    Index start;
    int64_t count = 1;
    int64_t run = 1;
    int64_t stride = 1;
    std::optional<Index> begin;  ///< Elements before this are another thread's.
    std::optional<Index> end;    ///< A copy from here on repeats an earlier element.

    int64_t offset(int copy) const { return copy / run * stride + copy % run; }
    Index position(int copy) const;
    /// Where a copy has an element of its own.
    Region owned(int copy) const;

   private:
    bool has_whole_runs() const;
  };

  std::vector<Span> spans;
  /// On a GPU, a thread with no work of its own repeats another's, so that it can take part in exchanges and barriers.
  /// It stores only inside this region.
  Region owned;
};

/// What the lowering of one stage works with.
struct StageContext {
  Builder& builder;
  Indexer& indexer;
  const Target& target;
  const tile::Kernel& kernel;
  const tile::Stage& stage;
  Indices tiles;  ///< The number of the current tile along each grid axis.
  std::vector<tile::AxisSet> varies = tile::dependences(stage);
  Index thread;                           ///< On a GPU, the thread's position in its group,
  Indices along = Indices(stage.rank());  ///< and among the threads along each axis.

  /// One of the scheduler's indices that depends only on the tile.
  Index on_tile(const Index& index) const;
  /// Where the current tile starts along an axis.
  Index origin(int axis) const;
  /// On a GPU, this thread's part of the step along an axis that starts at `first`.
  Patch::Span span(int axis, const Index& first) const;
  ArrayAccess array(int memory, DType dtype) const { return {builder, indexer, target, memory, dtype}; }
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

  Index at(const Index& index, const Copy& copy);
  Region at(const Region& region, const Copy& copy);
  /// Where a copy has an element of its own along each of some axes.
  Region owned(const Copy& copy, tile::AxisSet axes) const;

 private:
  int copies_along(int axis) const;
  uint64_t key(tile::ValueId id, const Copy& copy) const;
  ActiveLanes lanes_in(const Region& region, const Copy& copy);
  /// On a GPU, the copies that can make an access together with this one, in order.
  std::vector<Copy> run_around(const Copy& copy, int tensor, const Index& position, const Region& region);
  /// An unrolled axis along which an access moves one element at a time, or -1.
  int consecutive_axis(const Index& position) const;
  ArrayAccess array(int number) const;
  Reg compute(const tile::Value& value, const Copy& copy);
  Index load_position(const tile::Value& value, const Copy& copy);
  Reg load(const tile::Value& value, const Copy& copy);
  void load_run(tile::ValueId id, const Copy& copy);
  Reg stored_value(const tile::Store& store, const Copy& copy, const Index& position);
  void store_runs(const tile::Store& store, tile::AxisSet axes);
  void store(const tile::Store& store, tile::AxisSet axes);

  const StageContext& context_;
  const Patch& patch_;
  std::unordered_map<uint64_t, Reg> known_;
};

}  // namespace tjit::loop
