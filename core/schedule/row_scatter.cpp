#include "core/schedule/row_scatter.hpp"

#include <algorithm>

#include "core/schedule/cut.hpp"
#include "core/schedule/restructure.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// Indices into a tensor of shape `whole`, for a gather or a scatter over `shape`. The axes `listed` follow its one
/// position operand, which is below `limit`. The axes `along` follow its own axes `own`.
Indices interleaved(const Shape& whole, const Axes& listed, int64_t limit, const Axes& along, const Shape& shape,
                    const Axes& own) {
  const Indices digits = unflatten(Index::variable(static_cast<int>(shape.size()), limit), picked(whole, listed));
  const Indices variables = axis_variables(shape);
  Indices indices(whole.size());
  for (size_t i = 0; i < listed.size(); ++i) indices[listed[i]] = digits[i];
  for (size_t i = 0; i < along.size(); ++i) indices[along[i]] = variables[own[i]];
  return indices;
}

}  // namespace

RowScatter::RowScatter(Graph& graph, const Node& node, const Target& target)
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

Tensor RowScatter::from_last_writers(int64_t pieces) const {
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

Tensor RowScatter::in_order_of_places() const {
  const Tensor keys = least_keys(with_positions(place_of_each_row()), rows());
  const Tensor place = cast(keys >> 32, DType::I32);
  const Shape shape = joined({rows()}, row_shape_);
  const Tensor updates = gathered_rows(spread(positions_in(keys, rows()), shape, {0}), axes_from(1, row_rank()));
  const Tensor base(graph_, node_.operands[0]);
  if (scatter_.adds) return add_sorted(base, place, updates);
  const Tensor is_last = not_equal(place, shifted(place, 0, -1, -1));
  return write(base, where(is_last, place, static_cast<double>(places())), updates, true);
}

/// Whether just one index follows an axis of the updates, and no position changes along it.
bool RowScatter::is_along_rows(int axis) const {
  const auto uses = [&](const Index& index) { return index.uses(axis); };
  const auto varies = [&](NodeId id) {
    const op::View* view = as_plain_view(graph_[id]);
    return view == nullptr || std::ranges::any_of(view->indices, uses);
  };
  return axis >= 0 && axis < updates_.rank() && std::ranges::count_if(scatter_.indices, uses) == 1 &&
         std::none_of(node_.operands.begin() + 2, node_.operands.end(), varies);
}

/// The rows with these numbers, lying along `axes`.
Tensor RowScatter::gathered_rows(Tensor numbers, const Axes& axes) const {
  const Indices indices = interleaved(updates_.shape(), list_axes_, rows(), row_axes_, numbers.shape(), axes);
  return numbers.sibling(graph_.gather(updates_.id(), numbers.shape(), indices, {numbers.id()}));
}

/// Looks up a table of the places' numbers, which is never stored.
Tensor RowScatter::place_of_each_row() const {
  const Tensor numbers = tabulated(graph_, place_shape_, flatten(axis_variables(place_shape_), place_shape_));
  const NodeId of_element = graph_.gather(numbers.id(), updates_.shape(), picked(scatter_.indices, place_dimensions_),
                                          {node_.operands.begin() + 2, node_.operands.end()});
  Tensor first_of_row(graph_, of_element);
  for (const int axis : row_axes_) first_of_row = sliced(first_of_row, axis, 0, 1);
  return flattened(first_of_row);
}

Tensor RowScatter::scatter_rows(Tensor base, Tensor updates, Indices indices, Tensor place, bool is_partitioned) const {
  const Tensor positions = spread(place, updates.shape(), axes_from(0, place.rank()));
  return base.sibling(graph_.add(op::Scatter{std::move(indices), scatter_.adds, is_partitioned}, base.type(),
                                 {base.id(), updates.id(), positions.id()}));
}

/// In a partitioned scatter, the place after the last stands for none.
Tensor RowScatter::write(Tensor base, Tensor place, Tensor updates, bool is_partitioned) const {
  const int64_t limit = places() + (is_partitioned ? 1 : 0);
  return scatter_rows(base, updates,
                      interleaved(base.shape(), place_dimensions_, limit, row_dimensions_, updates.shape(),
                                  axes_from(place.rank(), row_rank())),
                      place, is_partitioned);
}

/// Each piece of the rows adds to the places that it is first to reach. Rows for a place that an earlier piece
/// reached are summed apart, and those sums make a shorter list of the same kind.
Tensor RowScatter::add_sorted(Tensor base, Tensor place, Tensor updates) const {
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

}  // namespace tjit
