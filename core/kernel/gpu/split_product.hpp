#pragma once

#include "core/kernel/gpu/warp_product.hpp"

namespace tjit::loop {

/// `multiply` for f32 on quads, which take only halves.
///
/// Each operand is split exactly into three bf16 parts, and the six largest of the nine products of parts are added.
/// The other three together are at most about 2^-24 of a term, which is what rounding it to f32 would lose.
void multiply_in_parts(const StageContext& context, const Patch& patch, const ProductStep& step,
                       const Accumulators& sums, const std::function<void()>& fetch_ahead);

}  // namespace tjit::loop
