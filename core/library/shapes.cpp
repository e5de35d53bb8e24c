#include <algorithm>
#include <array>

#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

Value shape(Call& call) {
  const Shape& extents = call.tensor("a").shape();
  return Value::tuple({extents.begin(), extents.end()});
}

Value size(Call& call) {
  const Tensor x = call.tensor("a");
  return call.has("axis") ? x.extent(call.axis("axis", x.rank())) : x.size();
}

Value reshape(Call& call) {
  const Tensor x = call.tensor("a");
  const Shape written = call.integers("shape", -1);
  check_rank(written.size());
  Shape shape = written;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  if (std::ranges::count(shape, -1) > 0) call.reject("shape", "a shape with one -1 at most");
  const int64_t known = is_addressable({DType::Bool, shape}) ? element_count(shape) : -1;
  const bool is_possible = open == shape.end() ? known == x.size() : known > 0 && x.size() % known == 0;
  if (!is_possible) fail("cannot reshape {} to {}", to_string(x.type()), to_string(written));
  if (open != shape.end()) *open = x.size() / known;
  return reshaped(x, shape);
}

Value ravel(Call& call) { return flattened(call.tensor("a")); }

Value transpose(Call& call) {
  const Tensor x = call.tensor("a");
  Axes order = call.axes("axes", x.rank());
  if (!call.has("axes")) std::ranges::reverse(order);
  if (std::ssize(order) != x.rank()) call.reject("axes", "an order of all the axes of " + to_string(x.type()));
  return permuted(x, order);
}

Tensor swapped(Tensor x, int first, int second) {
  Axes order = axes_from(0, x.rank());
  std::swap(order[first], order[second]);
  return permuted(x, order);
}

Value swapaxes(Call& call) {
  const Tensor x = call.tensor("a");
  return swapped(x, call.axis("axis1", x.rank()), call.axis("axis2", x.rank()));
}

Value matrix_transpose(Call& call) {
  const Tensor x = call.tensor_with_axes("x", 2);
  return swapped(x, x.rank() - 2, x.rank() - 1);
}

Value moveaxis(Call& call) {
  const Tensor x = call.tensor("a");
  const Axes sources = call.axes("source", x.rank());
  const Axes destinations = call.axes("destination", x.rank());
  if (sources.size() != destinations.size()) call.reject("destination", "as many axes as 'source'");
  const Axes from = joined(sources, other_axes(sources, x.rank()));
  const Axes to = joined(destinations, other_axes(destinations, x.rank()));
  Axes order(x.rank());
  for (int i = 0; i < x.rank(); ++i) order[to[i]] = from[i];
  return permuted(x, order);
}

Value expand_dims(Call& call) {
  const Tensor x = call.tensor("a");
  const int rank = x.rank() + static_cast<int>(call.integers("axis").size());
  check_rank(rank);
  const Axes old = other_axes(call.axes("axis", rank), rank);
  Shape shape(rank, 1);
  for (int axis = 0; axis < x.rank(); ++axis) shape[old[axis]] = x.extent(axis);
  return spread(x, shape, old);
}

Value squeeze(Call& call) {
  const Tensor x = call.tensor("a");
  Axes dropped = call.axes("axis", x.rank());
  const size_t long_axes = std::erase_if(dropped, [&](int axis) { return x.extent(axis) != 1; });
  if (call.has("axis") && long_axes > 0) call.reject("axis", "among the axes of length 1 of " + to_string(x.type()));
  return reshaped(x, picked(x.shape(), other_axes(dropped, x.rank())));
}

Value broadcast_both(Call& call) {
  const std::optional<Shape> extents = broadcast_shapes(call.shape("a"), call.shape("b"));
  if (!extents) call.reject("b", "a shape that broadcasts with " + to_string(call.shape("a")));
  return Value::tuple({extents->begin(), extents->end()});
}

Value flip(Call& call) {
  const Tensor x = call.tensor("m");
  Indices indices = axis_variables(x.shape());
  for (const int axis : call.axes("axis", x.rank())) indices[axis] = x.extent(axis) - 1 - indices[axis];
  return view(x, x.shape(), indices);
}

/// An offset from the main diagonal. Any that is further out than this selects the same elements.
int64_t offset_within(Call& call, std::string_view parameter, int64_t rows, int64_t columns) {
  return std::clamp(call.integer(parameter), -rows - 1, columns + 1);
}

template <bool kIsLower>
Value triangle(Call& call) {
  Tensor x = call.tensor_with_axes("m", 1);
  if (x.rank() == 1) x = broadcast_to(x, {x.size(), x.size()});
  const Indices at = axis_variables(x.shape());
  const Index above = at.back() - at[x.rank() - 2] - offset_within(call, "k", x.extent(-2), x.extent(-1));
  const Region kept = Region::where(kIsLower ? -above : above);
  return where(region_mask(call.graph(), x.shape(), kept), x, 0);
}

Tensor diagonal_of(Tensor x, int64_t offset, int row_axis, int column_axis) {
  const int64_t first_row = std::max<int64_t>(-offset, 0);
  const int64_t first_column = std::max<int64_t>(offset, 0);
  const int64_t length = std::min(x.extent(row_axis) - first_row, x.extent(column_axis) - first_column);
  const Axes others = other_axes({row_axis, column_axis}, x.rank());
  const Shape shape = joined(picked(x.shape(), others), {std::max<int64_t>(length, 0)});
  const Indices at = axis_variables(shape);
  Indices indices(x.rank());
  for (size_t i = 0; i < others.size(); ++i) indices[others[i]] = at[i];
  indices[row_axis] = at.back() + first_row;
  indices[column_axis] = at.back() + first_column;
  return view(x, shape, indices);
}

Tensor diagonal(Call& call) {
  const Tensor x = call.tensor_with_axes("a", 2);
  const int rows = call.axis("axis1", x.rank());
  const int columns = call.axis("axis2", x.rank());
  if (rows == columns) call.reject("axis2", "another axis than 'axis1'");
  return diagonal_of(x, offset_within(call, "offset", x.extent(rows), x.extent(columns)), rows, columns);
}

Value trace(Call& call) { return call_builtin(call.context(), "sum", {diagonal(call), -1, call["dtype"]}); }

Value diag(Call& call) {
  const Tensor x = call.tensor_with_axes("v", 1);
  if (x.rank() > 2) call.reject("v", "a vector or a matrix");
  if (x.rank() == 2) return diagonal_of(x, offset_within(call, "k", x.extent(0), x.extent(1)), 0, 1);
  const int64_t offset = call.integer("k");
  const int64_t side = checked_extent(x.size() + (offset < 0 ? -Integer{offset} : offset));
  const Indices at = axis_variables(Shape{side, side});
  return view(x, {side, side}, {at[offset < 0 ? 1 : 0]}, Region::inside({at[1] - at[0] - offset}, Shape{1}));
}

constexpr auto kRows = std::to_array<Builtin>({
    {"shape(a)", "`a.shape`, a tuple of plain integers", shape},
    {"ndim(a)", "`a.ndim`", [](Call& call) -> Value { return call.tensor("a").rank(); }},
    {"size(a, axis=None)", "`a.size`, or the length of an axis", size},
    {"reshape(a, shape)", "The same elements in another shape; one length may be -1", reshape},
    {"ravel(a)", "The same elements along one axis", ravel, "flatten"},
    {"transpose(a, axes=None)", "Reorders the axes; reverses them by default", transpose, "permute_dims"},
    {"matrix_transpose(x)", "`x.mT`: exchanges the last two axes", matrix_transpose},
    {"swapaxes(a, axis1, axis2)", "Exchanges two axes", swapaxes},
    {"moveaxis(a, source, destination)", "Moves axes, and keeps the others in order", moveaxis},
    {"expand_dims(a, axis)", "Inserts axes of length 1", expand_dims},
    {"squeeze(a, axis=None)", "Removes axes of length 1", squeeze},
    {"broadcast_to(array, shape)", "Repeats to a larger shape",
     [](Call& call) -> Value { return broadcast_checked(call.tensor("array"), call.shape("shape"), "the array"); }},
    {"broadcast_shapes(a, b)", "The shape that two shapes broadcast to", broadcast_both},
    {"flip(m, axis=None)", "Reverses the order along axes", flip},
    {"tril(m, k=0)", "Zeroes what is above diagonal `k`", triangle<true>},
    {"triu(m, k=0)", "Zeroes what is below diagonal `k`", triangle<false>},
    {"diagonal(a, offset=0, axis1=0, axis2=1)", "A diagonal, as the last axis",
     [](Call& call) -> Value { return diagonal(call); }},
    {"trace(a, offset=0, axis1=0, axis2=1, dtype=None)", "The sum of a diagonal", trace},
    {"diag(v, k=0)", "A matrix's diagonal, or the matrix that has a vector as its diagonal", diag},
});

}  // namespace

Builtins shape_functions() { return kRows; }

}  // namespace tjit::library
