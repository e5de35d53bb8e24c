#include <algorithm>
#include <bit>

#include "core/schedule/cut.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// A shorter piece does not repay another launch.
constexpr int64_t kShortestPiece = 1024;

/// A GPU sorts a power of two of keys in shared memory. A CPU thread needs a second copy of its piece.
int64_t sorted_at_once(const TensorType& keys, const Target& target) {
  const int64_t length = keys.shape.back();
  if (target.is_simt()) return length <= 4 * kShortestPiece ? length : 2 * kShortestPiece;
  constexpr int64_t kLongestPiece = 1 << 18;
  const int64_t to_share = ceil_div(wanted_items(target), keys.size() / length);
  const bool is_large = keys.size() >= wanted_items(target) * kShortestPiece / 2;
  const int64_t pieces = std::max(is_large ? to_share : 1, ceil_div(length, kLongestPiece));
  return ceil_div(length, static_cast<int64_t>(std::bit_ceil<uint64_t>(pieces)));
}

NodeId split_sort(Graph& graph, NodeId keys, int64_t count, const Target& target) {
  const TensorType& type = graph.type(keys);
  const int64_t length = type.shape.back();
  int64_t piece = sorted_at_once(type, target);
  if (piece == length) return graph.sort(keys, {length, count});
  if (count <= piece / 4) return split_sort(graph, graph.sort(keys, {piece, count}), count, target);
  NodeId sorted = graph.sort(keys, {piece, piece});
  for (; piece < length; piece *= 2) sorted = graph.sort(sorted, {2 * piece, 2 * piece, true});
  return count == length ? sorted : graph.slice(sorted, type.rank() - 1, 0, count);
}

}  // namespace

Computation split_sorts(const Computation& computation, const Target& target) {
  return rewrite(computation, [&](Graph& graph, Node node, NodeId) {
    const auto* sort = node.as<op::Sort>();
    return sort != nullptr ? split_sort(graph, node.operands[0], sort->count, target) : keep(graph, std::move(node));
  });
}

}  // namespace tjit
