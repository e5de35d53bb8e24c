#pragma once

#include <vector>

#include "core/kernel/accumulators.hpp"
#include "core/kernel/gpu/fragments.hpp"

namespace tjit::loop {

/// The bits of a thread's position in its warp that choose its row, and its column.
struct WarpShape {
  std::vector<int> row_bits;
  std::vector<int> column_bits;
};
WarpShape warp_shape(const tile::Stage& stage);

/// Finds the thread's place along the rows and the columns of a product, and gives the slice of the sum that is its
/// warp's.
Index place_in_product(StageContext& context);

/// One step of a product: `length` terms from position `first` in the panels.
struct ProductStep {
  std::vector<const Panel*> panels;
  Index buffer;
  Index first;
  int64_t length = 0;
  /// For warps, a left operand of halves that is in registers and has no panel: by pairs of rows, and along the sum.
  std::vector<std::vector<Fragments>> held;

  /// The panels of the left and the right factor of a sum's terms.
  std::pair<const Panel*, const Panel*> factors(const tile::Stage& stage, tile::ValueId sum) const;
};

/// Adds a step's terms to the sums of a patch, whose span of the summed axis starts where the panels do. It calls
/// `fetch_ahead` where that holds up the multiplications least.
void multiply(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums,
              const std::function<void()>& fetch_ahead);
/// The same without the matrix unit or the other threads, in as little code as can be.
void multiply_singly(const StageContext& context, Patch patch, const ProductStep& step, const Accumulators& sums);

}  // namespace tjit::loop
