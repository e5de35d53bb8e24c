#pragma once

#include "core/graph/computation.hpp"

namespace tjit {

/// Padding whose elements are read this many times each, as by overlapping windows, is not folded into the reads.
constexpr int kReadsToStorePadding = 2;

/// Merges equal nodes, composes views, folds constants and index arithmetic, and drops empty work, all without changing
/// a bit of any result. No Derivative remains, and each Check becomes a clamp, or nothing if its range is proved.
Computation simplify(const Computation& computation);

}  // namespace tjit
