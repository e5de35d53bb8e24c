#pragma once

#include <optional>
#include <vector>

#include "core/kernel/accumulators.hpp"
#include "core/schedule/gpu/products.hpp"

namespace tjit::loop {

/// The softmax of a Blend, taken one block of keys at a time.
class RunningSoftmax {
 public:
  struct Block {
    std::vector<std::vector<Reg>> weights;  ///< For each of the thread's rows and keys.
    std::vector<Reg> shrinkage;             ///< The factor by which each row's earlier weights have shrunk.
  };

  /// `patch` is the thread's part of the result.
  RunningSoftmax(const StageContext& context, const Patch& patch);

  /// The blocks of keys that the mask shows to any row of the tile.
  Index blocks_needed() const;
  /// The thread's part of a block's scores.
  Patch scores_patch(const Index& block) const;
  /// Takes in a block, given the products that its scores are made from.
  Block weigh(const Index& block, const Accumulators& dots) const;
  void shrink(const Accumulators& sums, const Block& block) const;
  /// Divides the sums by the weights' totals, and does the rest of the stage.
  void finish(const Accumulators& sums) const;

 private:
  Reg real(double value) const { return b_.constant(Scalar::from_double(DType::F32, value)); }
  std::optional<std::pair<Index, Index>> extremes(const Index& bound, const Index& first, int64_t count) const;
  Region interior(const Index& block) const;
  std::vector<std::vector<Reg>> masked_scores(const Index& block, const Accumulators& dots) const;
  Reg across_row(ScalarOp op, Reg x) const;

  const StageContext& context_;
  const tile::Stage& stage_;
  Builder& b_;
  const Patch& patch_;
  tile::AttentionParts parts_;
  std::vector<Reg> peaks_;
  std::vector<Reg> totals_;  ///< Of this thread's own weights.
};

}  // namespace tjit::loop
