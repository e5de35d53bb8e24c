#pragma once

#include <array>

#include "core/kernel/gpu/panel.hpp"

namespace tjit::loop {

/// A fragment is a word for each thread of a warp: of a block of 8 rows or columns, and 16 bytes along the sum.
/// These are two neighbouring blocks by two fragments along the sum, in the order of the registers that the matrix unit
/// reads: on the left the blocks alternate, and on the right the fragments.
using Fragments = std::array<Reg, 4>;

inline int64_t terms_in_fragment(DType dtype) { return 16 / bytes_of(dtype); }

/// From term `first` and the warp's own block `block` on.
Fragments load_fragments(const StageContext& context, const Panel& panel, const Index& buffer, const Index& first,
                         int block);

}  // namespace tjit::loop
