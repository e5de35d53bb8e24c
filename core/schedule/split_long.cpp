#include <algorithm>
#include <numeric>

#include "core/schedule/restructure.hpp"
#include "core/schedule/scatter_axes.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// Below this many terms in all, one thread is as quick as a second kernel.
constexpr int64_t kLeastParallelWork = int64_t{1} << 16;
constexpr int64_t kLeastPieceWork = int64_t{1} << 13;
constexpr int64_t kScanPiece = 1024;

int64_t wanted_items(const Target& target) { return target.is_simt() ? 1024 : 64; }

/// The first multiple from `wanted` on, or one a little further that leaves no rest.
int64_t piece_length(int64_t extent, int64_t wanted, int64_t multiple) {
  constexpr int64_t kFurthest = 4096;
  const int64_t least = round_up(wanted, multiple);
  for (int64_t length = least; length < least + std::min(least, kFurthest); length += multiple) {
    if (extent % length == 0) return length;
  }
  return least;
}

/// An axis as `pieces` pieces of `length` each, and perhaps a rest.
struct Cut {
  int axis = 0;
  int64_t length = 0;
  int64_t pieces = 0;

  Cut(int cut_axis, int64_t extent, int64_t wanted_length, int64_t multiple)
      : axis(cut_axis), length(piece_length(extent, wanted_length, multiple)), pieces(extent / length) {}
  int64_t covered() const { return pieces * length; }

  /// The pieces of `x` along its axis `at`, which becomes two.
  NodeId fold(Graph& graph, NodeId x, int at) const {
    Shape shape = graph.shape(x);
    shape[at] = length;
    shape.insert(shape.begin() + at, pieces);
    return graph.reshape(graph.slice(x, at, 0, covered()), shape);
  }
  NodeId rest(Graph& graph, NodeId x, int at) const {
    return graph.slice(x, at, covered(), graph.shape(x)[at] - covered());
  }
};

/// Roughly how many work items a reduction has as it stands.
int64_t available_items(const Node& node, const Labelled& form, const Target& target) {
  const int64_t outputs = node.type.size();
  const auto ends_in_result = [&](const std::vector<int>& labels) { return labels.back() < node.type.rank(); };
  const bool is_across_lanes = std::ranges::any_of(form.labels, ends_in_result);
  const int64_t per_item = is_across_lanes ? (target.is_simt() ? 256 : 64) : 1;
  return std::max<int64_t>(1, outputs / per_item / (node.is<op::Contract>() ? 4 : 1));
}

/// The terms that a piece should have, or 0 for no pieces.
int64_t piece_terms(const Node& node, const Labelled& form, int64_t terms, const Target& target) {
  const int64_t items = available_items(node, form, target);
  const int64_t outputs = node.type.size();
  if (items < wanted_items(target) && terms >= ceil_div(kLeastParallelWork, outputs)) {
    const int64_t least = node.is<op::Contract>() ? 2048 : 256;
    return std::max({terms / (4 * wanted_items(target) / items), kLeastPieceWork * items / outputs, least});
  }
  // A product's panel, as wide as an eighth of the registers, should stay in cache.
  const int64_t fill_cache = target.cache_bytes / (target.vector_registers / 8 * int64_t{target.vector_bytes});
  constexpr int64_t kMostPieces = 16;
  constexpr int64_t kDenseReuse = 32;
  const bool overflows =
      !target.is_simt() && terms > fill_cache * 4 / 5 && least_reuse(form, node.type.rank()) >= kDenseReuse;
  return overflows ? std::max(fill_cache / 4, terms / kMostPieces) : 0;
}

std::optional<Cut> choose_cut(const Node& node, const Labelled& form, const Target& target) {
  const int rank = node.type.rank();
  const int64_t terms = element_count({form.extents.begin() + rank, form.extents.end()});
  int64_t wanted = piece_terms(node, form, terms, target);
  if (wanted == 0 || terms < 2 * wanted) return std::nullopt;
  int label = static_cast<int>(form.extents.size()) - 1;
  for (; form.extents[label] < wanted; --label) wanted = ceil_div(wanted, form.extents[label]);
  Cut cut(label, form.extents[label], wanted, label + 1 == std::ssize(form.extents) ? 64 : 1);
  if (cut.pieces < 2 && label == rank) return std::nullopt;
  return cut.pieces < 2 ? Cut(label, form.extents[label], form.extents[label], 1) : cut;
}

int position_of(const std::vector<int>& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

/// Reduces each piece, keeping apart the summed labels before the cut too. Gives the result and the axes left to
/// reduce.
std::pair<NodeId, std::vector<int>> reduce_pieces(Graph& graph, const Node& node, const Labelled& form, const Cut& cut,
                                                  Reduction reduction) {
  const int rank = node.type.rank();
  std::vector<NodeId> operands;
  for (size_t slot = 0; slot < node.operands.size(); ++slot) {
    operands.push_back(cut.fold(graph, node.operands[slot], position_of(form.labels[slot], cut.axis)));
  }
  if (const auto* reduce = node.as<op::Reduce>()) {
    const auto middle = reduce->axes.begin() + (cut.axis - rank);
    std::vector<int> inner(middle, reduce->axes.end());
    for (int& axis : inner) ++axis;
    return {graph.reduce(reduction, operands[0], inner), {reduce->axes.begin(), middle + 1}};
  }
  std::vector<int> outer(cut.axis - rank + 1);
  std::iota(outer.begin(), outer.end(), 0);
  const int added = static_cast<int>(outer.size());
  const auto relabel = [&](const std::vector<int>& labels) {
    std::vector<int> result;
    for (const int label : labels) {
      if (label <= cut.axis) result.push_back(label < rank ? label + added : label - rank);
      if (label >= cut.axis) result.push_back(label + 1);
    }
    return result;
  };
  return {graph.contract(operands[0], relabel(form.labels[0]), operands[1], relabel(form.labels[1]), rank + added),
          outer};
}

/// The position of the best element, from the best of each piece: that piece's start plus the position within it.
NodeId split_positional(Graph& graph, const Node& node, const Labelled& form, const Cut& cut) {
  const int axis = node.as<op::Reduce>()->axes[0];
  const NodeId x = node.operands[0];
  const Reduction extreme = form.reduction == Reduction::ArgMax ? Reduction::Max : Reduction::Min;
  const auto over_pieces = [&](Reduction reduction) {
    std::vector<NodeId> parts{reduce_pieces(graph, node, form, cut, reduction).first};
    if (cut.covered() < graph.shape(x)[axis]) {
      Shape single = graph.shape(x);
      single[axis] = 1;
      parts.push_back(graph.reshape(graph.reduce(reduction, cut.rest(graph, x, axis), {axis}), single));
    }
    return graph.concat(parts, axis);
  };
  const NodeId within = graph.cast(over_pieces(form.reduction), node.type.dtype);
  const NodeId start = graph.iota(axis_variables(graph.shape(within))[axis] * cut.length, graph.type(within));
  Indices indices = axis_variables(node.type.shape);
  indices.insert(indices.begin() + axis, Index::variable(node.type.rank(), graph.shape(within)[axis]));
  const NodeId winner = graph.reduce(form.reduction, over_pieces(extreme), {axis});
  return graph.gather(graph.map(ScalarOp::Add, {within, start}), node.type.shape, indices, {winner});
}

NodeId split_reduction(Graph& graph, Node node, const Target& target) {
  const Labelled form = labelled(graph, node);
  const std::optional<Cut> cut = choose_cut(node, form, target);
  if (!cut) return keep(graph, std::move(node));
  if (is_positional(form.reduction)) return split_positional(graph, node, form, *cut);
  const auto [partial, axes] = reduce_pieces(graph, node, form, *cut, form.reduction);
  const NodeId total = graph.reduce(form.reduction, partial, axes);
  if (cut->covered() == form.extents[cut->axis]) return total;
  for (size_t slot = 0; slot < node.operands.size(); ++slot) {
    node.operands[slot] = cut->rest(graph, node.operands[slot], position_of(form.labels[slot], cut->axis));
  }
  return graph.map(combiner_of(form.reduction), {total, keep(graph, std::move(node))});
}

/// Scans each piece, then combines it with the scan of the totals of the pieces before it. A CPU thread scans about as
/// fast as memory delivers, so there the second pass would not repay.
NodeId split_scan(Graph& graph, Node node, const Target& target) {
  const auto [reduction, axis] = *node.as<op::Scan>();
  const int64_t extent = node.type.shape[axis];
  if (!target.is_simt() || extent < 4 * kScanPiece || node.type.size() / extent >= 16 * wanted_items(target)) {
    return keep(graph, std::move(node));
  }
  Shape folded = node.type.shape;
  folded[axis] = kScanPiece;
  folded.insert(folded.begin() + axis, ceil_div(extent, kScanPiece));
  Indices source = axis_variables(folded);
  source[axis] = source[axis] * kScanPiece + source[axis + 1];
  source.erase(source.begin() + axis + 1);
  const NodeId local = graph.scan(reduction, graph.view(node.operands[0], folded, source), axis + 1);
  const NodeId totals = graph.slice(local, axis + 1, kScanPiece - 1, 1);
  const NodeId running = split_scan(graph, {node.op, graph.type(totals), {totals}}, target);

  Indices own = axis_variables(node.type.shape);
  own.insert(own.begin() + axis + 1, own[axis] % kScanPiece);
  own[axis] = own[axis] / kScanPiece;
  Indices previous = own;
  previous[axis] = own[axis] - 1;
  previous[axis + 1] = 0;
  const NodeId alone = graph.view(local, node.type.shape, own);
  const NodeId carried = graph.map(combiner_of(reduction), {graph.view(running, node.type.shape, previous), alone});
  return graph.map(ScalarOp::Select, {graph.mask(Region::where(previous[axis]), node.type.shape), carried, alone});
}

/// Gives each piece of the updates a private copy of a small destination, and sums the copies.
NodeId split_scatter(Graph& graph, Node node, const Target& target) {
  const op::Scatter scatter = *node.as<op::Scatter>();
  const Shape updates = graph.shape(node.operands[1]);
  const std::vector<bool> independent = independent_axes(graph, node);
  int axis = -1;
  for (int candidate = 0; candidate < std::ssize(updates); ++candidate) {
    if (!independent[candidate] && (axis < 0 || updates[candidate] > updates[axis])) axis = candidate;
  }
  const auto is_indexed = [&](const Index& index) { return index.uses(axis); };
  if (!scatter.adds || axis < 0 || std::ranges::any_of(scatter.indices, is_indexed))
    return keep(graph, std::move(node));
  const int64_t per_position = element_count(updates) / updates[axis];
  const int64_t least = std::max<int64_t>(target.is_simt() ? 256 : 1024, 8 * node.type.size()) / per_position;
  const Cut cut(axis, updates[axis], std::max<int64_t>(least, per_position >= 256 ? 1 : 512), 1);
  if (cut.pieces < 2) return keep(graph, std::move(node));

  // The new axis shifts every later variable by one.
  const auto shifted = [&](const Atom& atom) {
    return Index::variable(atom.id + (atom.id > axis ? 1 : 0), atom.range);
  };
  Indices indices{Index::variable(axis, cut.pieces)};
  for (const Index& index : scatter.indices) indices.push_back(index.substitute(shifted));
  Shape copies = node.type.shape;
  copies.insert(copies.begin(), cut.pieces);
  std::vector<NodeId> operands{graph.constant({node.type.dtype, 0}, copies)};
  for (size_t slot = 1; slot < node.operands.size(); ++slot) {
    operands.push_back(cut.fold(graph, node.operands[slot], axis));
    node.operands[slot] = cut.rest(graph, node.operands[slot], axis);
  }
  const NodeId partial = graph.add(op::Scatter{indices, true}, {node.type.dtype, copies}, operands);
  const NodeId total = split_reduction(graph, {op::Reduce{Reduction::Sum, {0}}, node.type, {partial}}, target);
  return graph.map(ScalarOp::Add, {keep(graph, std::move(node)), total});
}

}  // namespace

Computation split_long(const Computation& computation, const Target& target) {
  return rewrite(computation, [&](Graph& graph, Node node, NodeId) {
    if (is_labelled(node) && !suits_matmul_library(graph, node, target)) {
      return split_reduction(graph, std::move(node), target);
    }
    if (node.is<op::Scan>()) return split_scan(graph, std::move(node), target);
    if (node.is<op::Scatter>()) return split_scatter(graph, std::move(node), target);
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
