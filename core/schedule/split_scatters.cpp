#include <algorithm>

#include "core/graph/formula.hpp"
#include "core/schedule/cut.hpp"
#include "core/schedule/restructure.hpp"
#include "core/schedule/scatter_axes.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// Equal f32 terms, added one by one, drift by 1e-5 after about eight times this many.
constexpr int64_t kLongestRun = 128;

/// A CPU thread applies several narrower rows in the time that it takes to sort one.
constexpr int64_t kNarrowestSorted = 16;

/// How many updates repay a private copy of the destination. A CPU has no other way to share out many narrow rows, so
/// for those the copies may cost more.
int64_t updates_for_each_copy(int64_t updates, int64_t width, int64_t destination, const Target& target) {
  if (target.is_simt()) return std::max<int64_t>(256, 8 * destination);
  const bool is_pressed = width < kNarrowestSorted && updates >= 4 * kLeastParallelWork;
  return std::max({int64_t{1024}, (is_pressed ? 1 : 8) * destination, updates / (2 * wanted_items(target))});
}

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
  const Cut cut(axis, updates[axis], std::max<int64_t>(least, per_position >= 256 ? 1 : 512), 1);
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

/// A scatter seen as a list of rows, each of which goes whole to one of the destination's places for a row.
class RowScatter {
 public:
  RowScatter(Graph& graph, const Node& node, const Target& target)
      : graph_(graph),
        node_(node),
        scatter_(*node.as<op::Scatter>()),
        target_(target),
        updates_(graph, node.operands[1]) {
    for (int dimension = 0; dimension < node.type.rank(); ++dimension) {
      const int axis = scatter_.indices[dimension].as_variable();
      if (is_along_rows(axis) && updates_.extent(axis) == node.type.shape[dimension]) {
        row_axes_.push_back(axis);
        row_dimensions_.push_back(dimension);
      }
    }
    list_axes_ = other_axes(row_axes_, updates_.rank());
    place_dimensions_ = other_axes(row_dimensions_, node.type.rank());
    row_shape_ = picked(updates_.shape(), row_axes_);
    place_shape_ = picked(node.type.shape, place_dimensions_);
  }

  int64_t rows() const { return element_count(picked(updates_.shape(), list_axes_)); }
  int64_t width() const { return element_count(row_shape_); }
  int64_t places() const { return element_count(place_shape_); }

  bool fits_i32() const { return rows() < INT32_MAX && places() < INT32_MAX; }

  /// For an assignment. Each piece notes the last of its rows to reach each place, and the latest of those is gathered.
  Tensor from_last_writers(int64_t pieces) const {
    const Shape shape{pieces, ceil_div(rows(), pieces)};
    // The padding comes first, so that every real row overwrites it.
    const Index row = flatten(axis_variables(shape), shape) - (element_count(shape) - rows());
    const Tensor place = view(place_of_each_row(), shape, {row});
    const Tensor notes =
        scattered(filled(graph_, {DType::I32, {pieces, places()}}, -1), cast(tabulated(graph_, shape, row), DType::I32),
                  {Index::variable(0, pieces), Index::variable(2, places())}, {place.id()}, false);
    const Tensor last =
        spread(reshaped(reduced(Reduction::Max, notes, {0}), place_shape_), node_.type.shape, place_dimensions_);
    return where(last < 0, Tensor(graph_, node_.operands[0]), gathered_rows(maximum(last, 0), row_dimensions_));
  }

  Tensor in_order_of_places() const {
    const Tensor keys = least_keys(with_positions(place_of_each_row()), rows());
    const Tensor place = cast(keys >> 32, DType::I32);
    const Shape shape = joined({rows()}, row_shape_);
    const Tensor updates = gathered_rows(spread(positions_in(keys, rows()), shape, {0}), axes_from(1, row_rank()));
    const Tensor base(graph_, node_.operands[0]);
    if (scatter_.adds) return add_sorted(base, place, updates);
    const Tensor is_last = not_equal(place, shifted(place, 0, -1, -1));
    return write(base, where(is_last, place, static_cast<double>(places())), updates, true);
  }

 private:
  int row_rank() const { return static_cast<int>(row_axes_.size()); }

  bool is_along_rows(int axis) const {
    const auto uses = [&](const Index& index) { return index.uses(axis); };
    const auto varies = [&](NodeId id) {
      const auto* view = graph_[id].as<op::View>();
      return view == nullptr || graph_[id].operands.size() > 1 || !view->region.is_everywhere() ||
             std::ranges::any_of(view->indices, uses);
    };
    return axis >= 0 && axis < updates_.rank() && std::ranges::count_if(scatter_.indices, uses) == 1 &&
           std::none_of(node_.operands.begin() + 2, node_.operands.end(), varies);
  }

  /// Indices into a tensor of shape `whole`, for a gather or a scatter over `shape`. The axes `listed` follow its one
  /// position operand, which is below `limit`. The axes `along` follow its own axes `own`.
  static Indices interleaved(const Shape& whole, const Axes& listed, int64_t limit, const Axes& along,
                             const Shape& shape, const Axes& own) {
    const Indices digits = unflatten(Index::variable(static_cast<int>(shape.size()), limit), picked(whole, listed));
    const Indices variables = axis_variables(shape);
    Indices indices(whole.size());
    for (size_t i = 0; i < listed.size(); ++i) indices[listed[i]] = digits[i];
    for (size_t i = 0; i < along.size(); ++i) indices[along[i]] = variables[own[i]];
    return indices;
  }

  /// The rows with these numbers, lying along `axes`.
  Tensor gathered_rows(Tensor numbers, const Axes& axes) const {
    const Indices indices = interleaved(updates_.shape(), list_axes_, rows(), row_axes_, numbers.shape(), axes);
    return numbers.sibling(graph_.gather(updates_.id(), numbers.shape(), indices, {numbers.id()}));
  }

  /// Looks up a table of the places' numbers, which is never stored.
  Tensor place_of_each_row() const {
    const Tensor numbers = tabulated(graph_, place_shape_, flatten(axis_variables(place_shape_), place_shape_));
    const NodeId of_element = graph_.gather(numbers.id(), updates_.shape(), picked(scatter_.indices, place_dimensions_),
                                            {node_.operands.begin() + 2, node_.operands.end()});
    Tensor first_of_row(graph_, of_element);
    for (const int axis : row_axes_) first_of_row = sliced(first_of_row, axis, 0, 1);
    return flattened(first_of_row);
  }

  Tensor scatter_rows(Tensor base, Tensor updates, Indices indices, Tensor place, bool is_partitioned) const {
    const Tensor positions = spread(place, updates.shape(), axes_from(0, place.rank()));
    return base.sibling(graph_.add(op::Scatter{std::move(indices), scatter_.adds, is_partitioned}, base.type(),
                                   {base.id(), updates.id(), positions.id()}));
  }

  /// In a partitioned scatter, the place after the last stands for none.
  Tensor write(Tensor base, Tensor place, Tensor updates, bool is_partitioned) const {
    const int64_t limit = places() + (is_partitioned ? 1 : 0);
    return scatter_rows(base, updates,
                        interleaved(base.shape(), place_dimensions_, limit, row_dimensions_, updates.shape(),
                                    axes_from(place.rank(), row_rank())),
                        place, is_partitioned);
  }

  /// Each piece of the rows adds to the places that it is first to reach. Rows for a place that an earlier piece
  /// reached are summed apart, and those sums make a shorter list of the same kind.
  Tensor add_sorted(Tensor base, Tensor place, Tensor updates) const {
    const int64_t count = place.size();
    const int64_t longest = target_.is_simt() ? kLongestRun / 8 : kLongestRun;
    const int64_t items = ceil_div(width(), columns_per_item(target_));
    const int64_t length = std::clamp<int64_t>(count * items / (2 * wanted_items(target_)), longest / 4, longest);
    const int64_t pieces = ceil_div(count, length);
    if (pieces <= kTinyExtent) return write(base, place, updates, false);

    const auto folded = [&](Tensor x) { return with_split_axis(sliced(x, 0, 0, pieces * length), 0, pieces); };
    const Shape shape{pieces, length};
    const Indices at = axis_variables(shape);
    const Tensor exists = region_mask(graph_, shape, Region::where(count - 1 - flatten(at, shape)));
    const Tensor own = folded(place);
    const Tensor is_late =
        equal(own, view(place, shape, {at[0] * length - 1})) & region_mask(graph_, shape, Region::where(at[0] - 1));
    const Tensor rows = folded(updates);

    Indices of_piece = axis_variables(row_shape_, 2);
    of_piece.insert(of_piece.begin(), Index::variable(rows.rank(), pieces + 1));
    const Tensor late =
        scatter_rows(filled(graph_, {base.dtype(), joined({pieces}, row_shape_)}, 0), rows, of_piece,
                     where(exists & is_late, tabulated(graph_, shape, at[0]), static_cast<double>(pieces)), true);
    const Tensor added = write(base, where(exists & ~is_late, own, static_cast<double>(places())), rows, true);
    return add_sorted(added, view(place, {pieces}, {at[0] * length}), late);
  }

  Graph& graph_;
  const Node& node_;
  const op::Scatter& scatter_;
  const Target& target_;
  Tensor updates_;
  Axes row_axes_;  ///< Of the updates, as are the other axes.
  Axes list_axes_;
  Axes row_dimensions_;  ///< Of the destination, as are the other dimensions.
  Axes place_dimensions_;
  Shape row_shape_;
  Shape place_shape_;
};

/// Roughly how many work items a scatter has as it stands, and how many updates each applies in turn.
std::pair<int64_t, int64_t> extent_of_work(const Graph& graph, const Node& node, const Target& target) {
  const Shape& shape = graph.shape(node.operands[1]);
  const std::vector<bool> independent = independent_axes(graph, node);
  int64_t apart = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) apart *= independent[axis] ? shape[axis] : 1;
  const bool is_across_lanes = target.is_simt() || (!shape.empty() && independent.back());
  return {is_across_lanes ? ceil_div(apart, columns_per_item(target)) : apart, element_count(shape) / apart};
}

bool repays_sorting(const Graph& graph, const Node& node, const RowScatter& rows, int64_t pieces,
                    const Target& target) {
  const auto [items, turns] = extent_of_work(graph, node, target);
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
  const int64_t length = updates_for_each_copy(rows.rows(), 1, rows.places(), target);
  const bool lists_winners = !node.as<op::Scatter>()->adds && rows.fits_i32() && rows.rows() >= 2 * length &&
                             extent_of_work(graph, node, target).second >= kLeastParallelWork / 4;
  const int64_t pieces = lists_winners ? rows.rows() / length : (cut ? cut->pieces : 1);
  if (repays_sorting(graph, node, rows, pieces, target)) return rows.in_order_of_places().id();
  if (lists_winners) return rows.from_last_writers(pieces).id();
  if (cut) return with_private_copies(graph, node, *cut);
  // A shorter list is added in order, as NumPy does, since either cure would make it half as slow again.
  const bool may_drift = node.as<op::Scatter>()->adds && node.type.dtype == DType::F32 &&
                         extent_of_work(graph, node, target).second > kLeastParallelWork;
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
