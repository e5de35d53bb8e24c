#pragma once

#include "core/graph/graph.hpp"
#include "core/target/target.hpp"

/// What the rewrites that cut long loops into pieces have in common.
namespace tjit {

/// Below this many terms in all, one thread is as quick as a second kernel.
constexpr int64_t kLeastParallelWork = int64_t{1} << 16;

/// Of a large CPU.
constexpr int64_t kMostThreads = 64;

/// How many work items keep a large device of this kind busy.
inline int64_t wanted_items(const Target& target) { return target.is_simt() ? 1024 : kMostThreads; }
/// How many neighbouring columns one work item takes when it loops down them.
inline int64_t columns_per_item(const Target& target) { return target.is_simt() ? 256 : 64; }

/// A multiple from `wanted` to twice that, which leaves no rest or a short one.
int64_t piece_length(int64_t extent, int64_t wanted, int64_t multiple);

/// `x` with `filling` after its end along an axis, up to `length`.
NodeId extended(Graph& graph, NodeId x, int axis, int64_t length, Scalar filling);

/// An axis as `pieces` pieces of `length` each, and perhaps a rest.
struct Cut {
  int axis = 0;
  int64_t length = 0;
  int64_t pieces = 0;

  Cut(int cut_axis, int64_t extent, int64_t wanted_length, int64_t multiple)
      : axis(cut_axis), length(piece_length(extent, wanted_length, multiple)), pieces(extent / length) {}
  int64_t covered() const { return pieces * length; }

  /// The pieces of `x` along its axis `at`, which becomes two.
  NodeId fold(Graph& graph, NodeId x, int at) const;
  NodeId rest(Graph& graph, NodeId x, int at) const;
};

}  // namespace tjit
