#pragma once

#include <span>
#include <vector>

#include "core/kernel/accumulators.hpp"
#include "core/kernel/gpu/fragments.hpp"

namespace tjit::loop {

/// Sixteen terms of a quad's right operand, which is a swizzled array of `lines` lines of halves.
struct QuadOperand {
  ArrayAccess array;
  DType dtype;
  Index start;
  int64_t lines = 0;
  bool is_inner_last = true;
};

/// A thread's variables for one sum of a product, to which its quad adds in the background.
class QuadSums {
 public:
  /// `columns` is the right operand's own axis. If `is_fresh`, the variables' values are ignored.
  QuadSums(Builder& builder, const Accumulators& sums, tile::ValueId sum, int columns, bool is_fresh);

  /// Must come between the making of left operands and their use.
  void prepare(std::span<const Fragments> lefts) const;
  void start_adding(const Fragments& left, QuadOperand right);
  /// The additions started since the last one are a batch.
  void end_batch() const { builder_.effect({Opcode::EndQuadBatch}); }
  /// The variables may be used once all but the last `pending` batches, of any sums, are done.
  void await(int pending) const;

 private:
  Builder& builder_;
  std::vector<Reg> variables_;
  bool is_fresh_;
  bool has_started_ = false;
};

}  // namespace tjit::loop
