#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"

namespace tjit {

/// A graph and the nodes that are wanted from it. Passes keep the number and order of the results.
struct Computation {
  Graph graph;
  std::vector<NodeId> results;
  /// For each node of the user's graph, the one that has taken its place, or -1 if it has been dissolved.
  std::vector<NodeId> heirs;
};

/// Adds to `graph` the replacement for node `old`, which `node` repeats with its operands already replaced.
using Rewrite = std::function<NodeId(Graph& graph, Node node, NodeId old)>;

/// Rebuilds, in order, every node that a result depends on.
Computation rewrite(const Computation& computation, const Rewrite& replace);
/// The rewrite that changes nothing.
NodeId keep(Graph& graph, Node node);

/// How often each node is a result, or an operand of something that a result depends on.
std::vector<int> count_uses(const Computation& computation);
bool is_constant(const Node& node, double value);
/// A cast after which the value sits in its register unchanged.
bool is_free_cast(const Graph& graph, const Node& node);
/// Of one element of a Map, in vector instructions.
int cost_of_map(const Graph& graph, const Node& node);

/// A Reduce or a Contract in one form: the reduction, over the labels from the result's rank on, of the product of
/// its operands.
struct Labelled {
  Reduction reduction;
  Shape extents;                         ///< Of each label.
  std::vector<std::vector<int>> labels;  ///< Of each operand's axes.

  /// The extents of the labels that are reduced over.
  Shape summed(int rank) const { return {extents.begin() + rank, extents.end()}; }
  /// An operand's indices, given the value of each label.
  Indices pick(size_t operand, const Indices& values) const;
};

inline bool is_labelled(const Node& node) { return node.is<op::Reduce>() || node.is<op::Contract>(); }
inline bool has_estimate(const Node& node) { return node.is<op::Contract>() && node.operands.size() > 2; }
Labelled labelled(const Graph& graph, const Node& node);
/// How many of the results use each element of an operand, for the operand of which that is least.
int64_t least_reuse(const Labelled& form, int rank);

/// One line for each node that a result depends on, under a comment with its origin wherever that changes.
std::string to_string(const Computation& computation);

}  // namespace tjit
