#pragma once

#include <optional>
#include <vector>

#include "core/kernel/arithmetic.hpp"
#include "core/kernel/indexer.hpp"

namespace tjit::loop {

/// Where an access is among unrolled copies of itself that touch consecutive elements.
struct Neighbours {
  int position = 0;
  int count = 1;
};

/// Loads and stores of one array, by whole vectors wherever the pattern allows. Values are widened (see Arithmetic).
class ArrayAccess {
 public:
  ArrayAccess(Builder& builder, Indexer& indexer, const Target& target, int memory, DType dtype)
      : b_(builder),
        indexer_(indexer),
        arithmetic_(builder, target),

        memory_(memory),
        dtype_(dtype) {}

  /// Zero in the lanes that are not active.
  Reg load(const Index& position, const ActiveLanes& active, Neighbours neighbours);
  /// A load of what this stage may have stored, which is neither moved nor shared.
  Reg reload(const Index& position, int count);
  /// Stores the first `count` lanes of each value, the first at `position` and each next one an element further on.
  void store(const Index& position, std::vector<Reg> values, int count);
  void prefetch(const Index& position) { b_.effect(access(Opcode::Prefetch, position, 1, kNone)); }

  /// On a GPU, consecutive elements that are aligned to their whole size. Zeros where a condition is given and false.
  std::vector<Reg> load_run(const Index& position, int count, Reg condition);
  std::vector<Reg> reload_run(const Index& position, int count);
  void store_run(const Index& position, std::vector<Reg> values);

  /// An instruction that names a place in the array.
  Instruction access(Opcode opcode, const Index& position, int lanes, Reg mask);

 private:
  /// The distance between lanes, if it is regular.
  std::optional<int64_t> lane_stride(const Index& position) const;
  std::vector<Reg> elements(Reg run);
  Reg read(const Index& position, int lanes, const ActiveLanes& active);
  void write(const Index& position, Reg value, const ActiveLanes& active);
  Reg zeros(int lanes);
  /// A vector whose lane `l` is element `source(l)` of `vectors` laid end to end, or anything if that is negative.
  Reg permute(const std::vector<Reg>& vectors, const std::function<int64_t(int)>& source);
  /// One row of the transpose of a square block. The other rows share most of the work.
  Reg transposed(const std::function<Reg(int)>& row, int number, int scale);
  Reg load_strided(const Index& start, int64_t stride, const ActiveLanes& active);
  Reg load_transposed(const Index& start, int64_t stride, int rows, Neighbours neighbours);
  void store_interleaved(const Index& start, int64_t stride, const std::vector<Reg>& values, int count);
  void store_transposed(const Index& start, int64_t stride, const std::vector<Reg>& values, int count);

  Builder& b_;
  Indexer& indexer_;
  Arithmetic arithmetic_;

  int memory_;
  DType dtype_;
};

}  // namespace tjit::loop
