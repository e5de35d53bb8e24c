#include <algorithm>

#include "core/graph/formula.hpp"
#include "core/schedule/cut.hpp"
#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/find_position.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// The terms of all results together that repay a piece.
constexpr int64_t kLeastPieceWork = int64_t{1} << 13;

/// The axis of a node along which its elements lie next to each other in memory.
size_t contiguous_axis(const Node& node) {
  const auto* view = node.as<op::View>();
  for (int axis = node.type.rank(); view != nullptr && !view->indices.empty() && axis-- > 0;) {
    if (view->indices.back().factor_of(axis) == 1) return axis;
  }
  return node.type.rank() - 1;
}

/// Whether neighbouring results read neighbouring elements of an operand.
bool runs_down_columns(const Graph& graph, const Node& node, const Labelled& form) {
  for (size_t slot = 0; slot < form.labels.size(); ++slot) {
    if (form.labels[slot][contiguous_axis(graph[node.operands[slot]])] < node.type.rank()) return true;
  }
  return false;
}

/// Roughly how many work items a reduction has as it stands.
int64_t available_items(const Graph& graph, const Node& node, const Labelled& form, const Target& target) {
  const int64_t outputs = node.type.size();
  const bool is_across_lanes =
      (node.is<op::Contract>() && least_reuse(form, node.type.rank()) > 1) || runs_down_columns(graph, node, form);
  const int64_t per_item = is_across_lanes ? columns_per_item(target) : 1;
  constexpr int64_t kRowsOfAProduct = 4;
  return std::max<int64_t>(1, outputs / per_item / (node.is<op::Contract>() ? kRowsOfAProduct : 1));
}

/// The terms that a piece should have, or 0 for no pieces.
int64_t piece_terms(const Graph& graph, const Node& node, const Labelled& form, int64_t terms, const Target& target) {
  const int64_t items = available_items(graph, node, form, target);
  const int64_t outputs = node.type.size();
  if (items < wanted_items(target) && terms >= ceil_div(kLeastParallelWork, outputs)) {
    // Pieces keep a product from fusing with its users, which only a large one can afford.
    constexpr int64_t kLargeProduct = 32 * kLeastParallelWork;
    constexpr int64_t kFewestTerms = 256;
    constexpr int64_t kFewestOfASmallProduct = 2048;
    const int64_t least =
        node.is<op::Contract>() && terms < kLargeProduct / outputs ? kFewestOfASmallProduct : kFewestTerms;
    return std::max({terms / (4 * wanted_items(target) / items), kLeastPieceWork * items / outputs, least});
  }
  // A product's panel, as wide as an eighth of the registers, should stay in cache while the next one arrives.
  const int64_t fill_cache = target.cache_bytes / (target.vector_registers / 8 * int64_t{target.vector_bytes});
  constexpr int64_t kMostPieces = 16;
  constexpr int64_t kDenseReuse = 32;
  const bool overflows = terms > fill_cache * 3 / 5 && least_reuse(form, node.type.rank()) >= kDenseReuse;
  return overflows ? std::max(fill_cache / 4, terms / kMostPieces) : 0;
}

std::optional<Cut> choose_cut(const Graph& graph, const Node& node, const Labelled& form, const Target& target) {
  const int rank = node.type.rank();
  const int64_t terms = element_count(form.summed(rank));
  int64_t wanted = target.is_simt() ? gpu_piece_terms(node, form, runs_down_columns(graph, node, form), target)
                                    : piece_terms(graph, node, form, terms, target);
  if (wanted == 0 || terms < 2 * wanted) return std::nullopt;
  int label = static_cast<int>(form.extents.size()) - 1;
  for (; form.extents[label] < wanted; --label) wanted = ceil_div(wanted, form.extents[label]);
  // Along the last label, a piece is a whole number of unrolled vectors.
  constexpr int64_t kWholeSteps = 64;
  Cut cut(label, form.extents[label], wanted, label + 1 == std::ssize(form.extents) ? kWholeSteps : 1);
  if (cut.pieces < 2 && label == rank) return std::nullopt;
  return cut.pieces < 2 ? Cut(label, form.extents[label], form.extents[label], 1) : cut;
}

/// Reduces each piece, keeping apart the summed labels before the cut too. Gives the result and the axes left to
/// reduce.
std::pair<NodeId, std::vector<int>> reduce_pieces(Graph& graph, const Node& node, const Labelled& form, const Cut& cut,
                                                  Reduction reduction) {
  const int rank = node.type.rank();
  std::vector<NodeId> operands;
  for (size_t slot = 0; slot < node.operands.size(); ++slot) {
    operands.push_back(cut.fold(graph, node.operands[slot], find_position(form.labels[slot], cut.axis)));
  }
  if (const auto* reduce = node.as<op::Reduce>()) {
    const auto middle = reduce->axes.begin() + (cut.axis - rank);
    std::vector<int> inner(middle, reduce->axes.end());
    for (int& axis : inner) ++axis;
    return {graph.reduce(reduction, operands[0], inner), {reduce->axes.begin(), middle + 1}};
  }
  const Axes outer = axes_from(0, cut.axis - rank + 1);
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
  Labelled form = labelled(graph, node);
  std::optional<Cut> cut = choose_cut(graph, node, form, target);
  if (!cut) return keep(graph, std::move(node));
  // A GPU masks the last piece sooner than it launches a kernel for the rest.
  if (target.is_simt() && cut->covered() < form.extents[cut->axis]) {
    ++cut->pieces;
    form.extents[cut->axis] = cut->covered();
    for (size_t slot = 0; slot < node.operands.size(); ++slot) {
      NodeId& x = node.operands[slot];
      x = extended(graph, x, find_position(form.labels[slot], cut->axis), cut->covered(),
                   identity_of(form.reduction, graph.dtype(x)));
    }
  }
  if (is_positional(form.reduction)) return split_positional(graph, node, form, *cut);
  const auto [partial, axes] = reduce_pieces(graph, node, form, *cut, form.reduction);
  const NodeId total = graph.reduce(form.reduction, partial, axes);
  if (cut->covered() == form.extents[cut->axis]) return total;
  for (size_t slot = 0; slot < node.operands.size(); ++slot) {
    node.operands[slot] = cut->rest(graph, node.operands[slot], find_position(form.labels[slot], cut->axis));
  }
  return graph.map(combiner_of(form.reduction), {total, keep(graph, std::move(node))});
}

/// The length of a scan's pieces, or 0 for no pieces.
int64_t scan_piece(const Shape& shape, int axis, const Target& target) {
  const int64_t columns = element_count({shape.begin() + axis + 1, shape.end()});
  const int64_t items =
      element_count({shape.begin(), shape.begin() + axis}) * ceil_div(columns, columns_per_item(target));
  if (items >= wanted_items(target) || element_count(shape) < kLeastParallelWork) return 0;
  // A GPU's warps share out the length of each column, which is enough if there are this many.
  constexpr int64_t kManyColumns = 8192;
  if (target.is_simt() && columns > 1 && element_count(shape) / shape[axis] >= kManyColumns) return 0;
  constexpr int64_t kShortest = 32;
  constexpr int64_t kWholeVectors = 16;
  const int64_t least = std::max(kShortest, kLeastParallelWork / kMostThreads / columns);
  const int64_t wanted = target.is_simt() ? least : std::max(least, shape[axis] * items / (2 * wanted_items(target)));
  const int64_t length = piece_length(shape[axis], wanted, columns == 1 ? kWholeVectors : 1);
  return shape[axis] >= 2 * length ? length : 0;
}

/// Reduces each piece, scans those totals, and then scans each piece starting from the total before it.
Tensor split_scan(Reduction reduction, Tensor x, int axis, const Target& target) {
  const int64_t length = scan_piece(x.shape(), axis, target);
  if (length == 0) return scanned(reduction, x, axis);
  const int64_t earlier = ceil_div(x.extent(axis), length) - 1;
  const Tensor folded = with_split_axis(sliced(x, axis, 0, earlier * length), axis, earlier);
  const Tensor totals = reduced(reduction, cast(folded, x.dtype() == DType::F32 ? DType::F64 : x.dtype()), {axis + 1});
  const Tensor running = sliced(split_scan(reduction, totals, axis, target), axis, 0, earlier + 1);
  const Tensor starts = shifted(running, axis, 1, identity_of(reduction, x.dtype()).as_double());
  return x.sibling(x.graph().add(op::Scan{reduction, axis, length}, x.type(), {x.id(), starts.id()}));
}

}  // namespace

Computation split_long(const Computation& computation, const Target& target) {
  return rewrite(computation, [&](Graph& graph, Node node, NodeId) {
    const auto* product = node.as<op::Contract>();
    const bool is_spoken_for =
        product != nullptr && (product->is_for_library || is_blend(product->reduction) || has_estimate(node));
    if (is_labelled(node) && !is_spoken_for) {
      return split_reduction(graph, std::move(node), target);
    }
    if (const auto* scan = node.as<op::Scan>()) {
      return split_scan(scan->reduction, {graph, node.operands[0]}, scan->axis, target).id();
    }
    return keep(graph, std::move(node));
  });
}

}  // namespace tjit
