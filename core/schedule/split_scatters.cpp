#include <algorithm>

#include "core/graph/formula.hpp"
#include "core/schedule/cut.hpp"
#include "core/schedule/restructure.hpp"
#include "core/schedule/row_scatter.hpp"
#include "core/schedule/scatter_axes.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// A CPU thread applies several narrower rows in the time that it takes to sort one.
constexpr int64_t kNarrowestSorted = 16;

/// How many updates repay a private copy of the destination. A CPU has no other way to share out many narrow rows, so
/// for those the copies may cost more.
int64_t updates_for_each_copy(int64_t updates, int64_t width, int64_t destination, const Target& target) {
  constexpr int64_t kUpdatesPerElement = 8;
  constexpr int64_t kFewestForAGroup = 256;
  constexpr int64_t kFewestForAThread = 1024;
  if (target.is_simt()) return std::max(kFewestForAGroup, kUpdatesPerElement * destination);
  const bool is_pressed = width < kNarrowestSorted && updates >= 4 * kLeastParallelWork;
  return std::max(
      {kFewestForAThread, (is_pressed ? 1 : kUpdatesPerElement) * destination, updates / (2 * wanted_items(target))});
}

/// Cuts the longest axis of an adding scatter's updates that must run in order, if each piece repays a copy.
std::optional<Cut> cut_for_copies(const Graph& graph, const Node& node, const Target& target) {
  const op::Scatter& scatter = *node.as<op::Scatter>();
  const Shape& updates = graph.shape(node.operands[1]);
  const std::vector<bool> independent = independent_axes(graph, node);
  int axis = -1;
  for (int candidate = 0; candidate < std::ssize(updates); ++candidate) {
    if (!independent[candidate] && (axis < 0 || updates[candidate] > updates[axis])) axis = candidate;
  }
  const auto is_indexed = [&](const Index& index) { return index.uses(axis); };
  if (!scatter.adds || axis < 0 || std::ranges::any_of(scatter.indices, is_indexed)) return std::nullopt;
  const int64_t size = element_count(updates);
  const int64_t per_position = size / updates[axis];
  const int64_t least = updates_for_each_copy(size, per_position, node.type.size(), target) / per_position;
  // Narrow rows need a long piece to repay starting it.
  constexpr int64_t kWideRow = 256;
  constexpr int64_t kFewestNarrowRows = 512;
  const Cut cut(axis, updates[axis], std::max(least, per_position >= kWideRow ? 1 : kFewestNarrowRows), 1);
  return cut.pieces < 2 ? std::nullopt : std::optional(cut);
}

NodeId with_wide_sums(Graph& graph, Node node) {
  node.type.dtype = DType::F64;
  for (const int slot : {0, 1}) node.operands[slot] = graph.cast(node.operands[slot], DType::F64);
  return graph.cast(keep(graph, std::move(node)), DType::F32);
}

/// The copies of f32 are f64, since all of a piece may go to one place.
NodeId with_private_copies(Graph& graph, const Node& node, const Cut& cut) {
  const int axis = cut.axis;
  const DType wide = node.type.dtype == DType::F32 ? DType::F64 : node.type.dtype;
  const auto add = [&](Tensor base, const Indices& indices, NodeId (Cut::*part)(Graph&, NodeId, int) const) {
    std::vector<NodeId> positions;
    for (size_t slot = 2; slot < node.operands.size(); ++slot)
      positions.push_back((cut.*part)(graph, node.operands[slot], axis));
    return scattered(base, cast({graph, (cut.*part)(graph, node.operands[1], axis)}, wide), indices, positions, true);
  };
  // The new axis shifts every later variable by one.
  const auto shifted = [&](const Atom& atom) {
    return Index::variable(atom.id + (atom.id > axis ? 1 : 0), atom.range);
  };
  const Indices& indices = node.as<op::Scatter>()->indices;
  Indices in_copies{Index::variable(axis, cut.pieces)};
  for (const Index& index : indices) in_copies.push_back(index.substitute(shifted));

  const Tensor copies = add(filled(graph, {wide, joined({cut.pieces}, node.type.shape)}, 0), in_copies, &Cut::fold);
  const Tensor rest = add(cast({graph, node.operands[0]}, wide), indices, &Cut::rest);
  return cast(rest + reduced(Reduction::Sum, copies, {0}), node.type.dtype).id();
}

/// Of a scatter as it stands, roughly.
struct Work {
  int64_t items;
  int64_t turns;  ///< The updates that each item applies, one after another.
};

Work extent_of_work(const Graph& graph, const Node& node, const Target& target) {
  const Shape& shape = graph.shape(node.operands[1]);
  const std::vector<bool> independent = independent_axes(graph, node);
  int64_t apart = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) apart *= independent[axis] ? shape[axis] : 1;
  const bool is_across_lanes = target.is_simt() || (!shape.empty() && independent.back());
  return {is_across_lanes ? ceil_div(apart, columns_per_item(target)) : apart, element_count(shape) / apart};
}

bool repays_sorting(Work work, const RowScatter& rows, int64_t pieces, const Target& target) {
  const auto [items, turns] = work;
  if (!rows.fits_i32() || rows.places() < 2) return false;
  if (target.is_simt()) return items < wanted_items(target) && turns / pieces > (pieces > 1 ? 8 : 1) * kLongestRun;
  constexpr int64_t kFewestTurns = 32;
  const int64_t least_size = (rows.width() >= 4 * kNarrowestSorted ? 8 : 64) * kLeastParallelWork;
  return items * pieces < wanted_items(target) && turns >= kFewestTurns && rows.width() >= kNarrowestSorted &&
         rows.rows() * rows.width() >= least_size;
}

NodeId split_scatter(Graph& graph, Node node, const Target& target) {
  const std::optional<Cut> cut = cut_for_copies(graph, node, target);
  const RowScatter rows(graph, node, target);
  const bool adds = node.as<op::Scatter>()->adds;
  const Work work = extent_of_work(graph, node, target);
  const int64_t length = updates_for_each_copy(rows.rows(), 1, rows.places(), target);
  const bool lists_winners =
      !adds && rows.fits_i32() && rows.rows() >= 2 * length && work.turns >= kLeastParallelWork / 4;
  const int64_t pieces = lists_winners ? rows.rows() / length : (cut ? cut->pieces : 1);
  if (repays_sorting(work, rows, pieces, target)) return rows.in_order_of_places().id();
  if (lists_winners) return rows.from_last_writers(pieces).id();
  if (cut) return with_private_copies(graph, node, *cut);
  // A shorter list is added in order, as NumPy does, since either cure would make it half as slow again.
  const bool may_drift = adds && node.type.dtype == DType::F32 && work.turns > kLeastParallelWork;
  if (!may_drift) return keep(graph, std::move(node));
  // Widening passes over the whole destination, and sorting only over the updates.
  const bool is_sparse = rows.places() > 8 * rows.rows() && rows.fits_i32();
  return is_sparse ? rows.in_order_of_places().id() : with_wide_sums(graph, std::move(node));
}

}  // namespace

Computation split_scatters(const Computation& computation, const Target& target) {
  return rewrite(computation, [&](Graph& graph, Node node, NodeId) {
    return node.is<op::Scatter>() ? split_scatter(graph, std::move(node), target) : keep(graph, std::move(node));
  });
}

}  // namespace tjit
