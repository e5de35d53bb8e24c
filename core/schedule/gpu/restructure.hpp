#pragma once

#include "core/graph/computation.hpp"
#include "core/target/target.hpp"

/// The rewrites that only a GPU needs. See core/schedule/restructure.hpp for what they may change.
namespace tjit {

/// Makes a Blend of each product with a softmax that has rows enough to share its keys.
Computation form_blends(const Computation& computation);

/// Takes the maximum and the sum of a long softmax a piece at a time, so that both come from one pass over it.
Computation split_softmax(const Computation& computation, const Target& target);

/// Turns an adding scatter with few places to choose from into a sum, for each place, of the updates that go there.
Computation search_small_scatters(const Computation& computation);

/// Gives each large dense product to the matrix library, in the form [batch, m, k] @ [batch, k, n], and moves the
/// rounding and the bias that follow it ahead of the view that restores its shape.
Computation shape_for_matmul_library(const Computation& computation, const Target& target, bool allows_tf32);

/// What the library computes in one call.
struct LibraryProduct {
  NodeId product = 0;
  std::optional<NodeId> bias;  ///< One element for each column.
};
/// If the node is such a product, or its rounding or its sum with a bias. Those inside must be `is_private`.
std::optional<LibraryProduct> library_product(const Graph& graph, NodeId id,
                                              const std::function<bool(NodeId)>& is_private);

/// The terms that each piece of a reduction should have, or 0 if the GPU is full without pieces.
int64_t gpu_piece_terms(const Node& node, const Labelled& form, bool is_down_columns, const Target& target);

}  // namespace tjit
