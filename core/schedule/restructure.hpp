#pragma once

#include "core/graph/computation.hpp"
#include "core/target/target.hpp"

/// Rewrites of a graph into the forms that schedule well. They may regroup or rescale a reduction, by its
/// shape and the target alone, and change nothing else. Each leaves work for the simplifier.
namespace tjit {

/// An axis this short is unrolled, and not looped over.
constexpr int64_t kTinyExtent = 4;

/// Turns a row that wraps around, reflects or repeats its edge into a choice among straight runs, which load as
/// vectors. It comes before the simplifier, which would compose such a view with others.
Computation straighten_views(const Computation& computation);

/// Computes only the part of a node that is read, where that is at most half of it: the last layer of a model for the
/// one token that is used, or the start of a sorted row.
Computation narrow_to_demand(const Computation& computation);

/// Spells out tiny reductions as arithmetic, and joins of a few parts as selects, so that they fuse like any map.
Computation expand_small(const Computation& computation);

/// Shares out a long scatter. A small destination gets private copies, which are summed. For a large one the updates
/// are sorted by their places, and then cut into pieces.
Computation split_scatters(const Computation& computation, const Target& target);

/// Cuts long reductions and scans into pieces that run in parallel and keep rounding errors from drifting.
Computation split_long(const Computation& computation, const Target& target);

/// Sorts a long row in pieces, which then merge in pairs. No backend sorts a piece of any length, so it always runs.
Computation split_sorts(const Computation& computation, const Target& target);

/// Divides a product with a softmax by the row sums afterwards, when there is less to divide; and makes the zeros that
/// a fixed mask puts in a softmax explicit, so that they can be skipped.
Computation streamline_softmax(const Computation& computation);

/// Gives a large f32 convolution with 3 x 3 filters an estimate by Winograd's algorithm, which multiplies up to four
/// times less. Its transforms spread an infinity or a NaN over a whole tile, so those results are still summed
/// directly.
Computation use_winograd(const Computation& computation);

/// Gives overlapping windows a padded copy to read, so that they need no masks.
Computation separate_padding(const Computation& computation);

/// Has dense bf16 products multiply two elements at a time, for a CPU with that instruction.
Computation pair_halves(const Computation& computation);

}  // namespace tjit
