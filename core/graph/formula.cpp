#include "core/graph/formula.hpp"

#include <algorithm>
#include <numeric>

#include "core/support/error.hpp"
#include "core/support/find_position.hpp"

namespace tjit {
namespace {

/// The position of each of `labels` in `known`, which grows by those that it lacks.
Axes numbered(const Axes& labels, Axes& known) {
  Axes numbers;
  for (const int label : labels) {
    numbers.push_back(find_position(known, label));
    if (numbers.back() == std::ssize(known)) known.push_back(label);
  }
  return numbers;
}

}  // namespace

Axes axes_from(int first, int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes other_axes(const Axes& axes, int rank) {
  Axes others = axes_from(0, rank);
  std::erase_if(others, [&](int axis) { return std::ranges::count(axes, axis) > 0; });
  return others;
}

std::vector<NodeId> ids_of(const std::vector<Tensor>& tensors) {
  std::vector<NodeId> ids(tensors.size());
  std::ranges::transform(tensors, ids.begin(), &Tensor::id);
  return ids;
}

Tensor filled(Graph& graph, const TensorType& type, double value) {
  return {graph, graph.constant(Scalar::from_double(type.dtype, value), type.shape)};
}

Tensor filled_like(Tensor like, double value) { return filled(like.graph(), like.type(), value); }

Tensor filled_with_integer(Graph& graph, const TensorType& type, int64_t value) {
  return {graph, graph.constant(Scalar::from_int(type.dtype, value), type.shape)};
}

Tensor tabulated(Graph& graph, const Shape& shape, const Index& value) {
  const DType dtype = value.range().within(INT32_MIN, INT32_MAX) ? DType::I32 : DType::I64;
  return {graph, graph.iota(value, {dtype, shape})};
}

Tensor region_mask(Graph& graph, const Shape& shape, const Region& region) {
  return {graph, graph.mask(region, shape)};
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  auto extent = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) return std::nullopt;
    ++extent;
  }
  return result;
}

Tensor compute(ScalarOp op, const std::vector<TensorOrNumber>& operands) {
  std::optional<Tensor> last;
  Shape shape;
  for (const TensorOrNumber& operand : operands) {
    if (!operand.tensor) continue;
    last = operand.tensor;
    std::optional<Shape> common = broadcast_shapes(shape, last->shape());
    ensure(common.has_value(), "a formula whose operands do not broadcast");
    shape = std::move(*common);
  }
  std::vector<NodeId> ids;
  ids.reserve(operands.size());
  for (const auto& [tensor, number] : operands) {
    ids.push_back((tensor ? broadcast_to(*tensor, shape) : filled(last->graph(), {last->dtype(), shape}, number)).id());
  }
  return last->sibling(last->graph().map(op, std::move(ids)));
}

Tensor cast(Tensor x, DType dtype) { return x.sibling(x.graph().cast(x.id(), dtype)); }

Tensor bitcast(Tensor x, DType dtype) { return x.sibling(x.graph().bitcast(x.id(), dtype)); }

Tensor widened(Tensor x) { return cast(x, x.dtype() == DType::Bool ? DType::I32 : carrier_of(x.dtype())); }

Tensor view(Tensor x, const Shape& shape, const Indices& indices, const Region& region) {
  return x.sibling(x.graph().view(x.id(), shape, indices, region));
}

Tensor view_along(Tensor x, int axis, int64_t extent, const std::function<Index(const Index&)>& source) {
  Shape shape = x.shape();
  shape[axis] = extent;
  Indices indices = axis_variables(shape);
  indices[axis] = source(indices[axis]);
  return view(x, shape, indices);
}

Tensor reshaped(Tensor x, const Shape& shape) {
  return x.shape() == shape ? x : x.sibling(x.graph().reshape(x.id(), shape));
}

Tensor flattened(Tensor x) { return reshaped(x, {x.size()}); }

Tensor with_new_axis(Tensor x, int axis, int64_t extent) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, extent);
  return unreduced(x, shape, {axis});
}

Tensor with_merged_axes(Tensor x, int axis) {
  Shape shape = x.shape();
  shape[axis + 1] *= shape[axis];
  shape.erase(shape.begin() + axis);
  return reshaped(x, shape);
}

Tensor with_split_axis(Tensor x, int axis, int64_t outer) {
  Shape shape = x.shape();
  shape[axis] /= outer;
  shape.insert(shape.begin() + axis, outer);
  return reshaped(x, shape);
}

Tensor permuted(Tensor x, const Axes& order) {
  Axes places(order.size());
  for (int axis = 0; axis < x.rank(); ++axis) places[order[axis]] = axis;
  return spread(x, picked(x.shape(), order), places);
}

Tensor sliced(Tensor x, int axis, int64_t start, int64_t length) {
  return x.sibling(x.graph().slice(x.id(), axis, start, length));
}

Tensor flipped(Tensor x, int axis) {
  return view_along(x, axis, x.extent(axis), [&](const Index& i) { return x.extent(axis) - 1 - i; });
}

Tensor shifted(Tensor x, int axis, int64_t distance, double fill) {
  const Tensor moved = sliced(x, axis, -distance, x.extent(axis));
  if (fill == 0) return moved;
  return where(region_mask(x.graph(), x.shape(), moved.node().as<op::View>()->region), moved, fill);
}

Tensor spread(Tensor x, const Shape& shape, const Axes& axes) {
  if (x.shape() == shape && std::ranges::is_sorted(axes)) return x;
  return x.sibling(x.graph().broadcast(x.id(), shape, axes));
}

Tensor broadcast_to(Tensor x, const Shape& shape) {
  return x.shape() == shape ? x : spread(x, shape, axes_from(static_cast<int>(shape.size()) - x.rank(), x.rank()));
}

Tensor unreduced(Tensor x, const Shape& shape, const Axes& axes) {
  return spread(x, shape, other_axes(axes, static_cast<int>(shape.size())));
}

Tensor reduced(Reduction reduction, Tensor x, const Axes& axes) {
  if (axes.empty()) return x;
  const Tensor result = x.sibling(x.graph().reduce(reduction, widened(x).id(), axes));
  return is_positional(reduction) ? result : cast(result, x.dtype());
}

Tensor scanned(Reduction reduction, Tensor x, int axis) {
  return cast(x.sibling(x.graph().scan(reduction, widened(x).id(), axis)), x.dtype());
}

Tensor contracted(Tensor left, const Axes& left_labels, Tensor right, const Axes& right_labels, const Axes& result) {
  Axes known = result;
  const Axes lefts = numbered(left_labels, known);
  const Axes rights = numbered(right_labels, known);
  const Tensor a = widened(left);
  const Tensor b = widened(right);
  if (known.size() > result.size()) {
    const NodeId sum = a.graph().contract(a.id(), lefts, b.id(), rights, static_cast<int>(result.size()));
    return cast(a.sibling(sum), left.dtype());
  }
  const Shape shape = label_extents(a.graph(), {op::Contract{lefts, rights}, {}, {a.id(), b.id()}});
  return cast(spread(a, shape, lefts) * spread(b, shape, rights), left.dtype());
}

Tensor scattered(Tensor base, Tensor updates, const Indices& indices, const std::vector<NodeId>& positions, bool adds) {
  const Tensor target = adds ? widened(base) : base;
  const NodeId result = base.graph().scatter(target.id(), cast(updates, target.dtype()).id(), indices, positions, adds);
  return cast(base.sibling(result), base.dtype());
}

Tensor least_keys(Tensor keys, int64_t count) {
  return keys.sibling(keys.graph().sort(keys.id(), {std::max<int64_t>(keys.extent(-1), 1), count}));
}

Tensor with_positions(Tensor keys) {
  const Tensor positions = tabulated(keys.graph(), keys.shape(), axis_variables(keys.shape()).back());
  return cast(keys, DType::I64) << 32 | cast(positions, DType::I64);
}

// The bounds change nothing, but let range analysis prove a gather safe.
Tensor positions_in(Tensor keys, int64_t length) {
  return minimum(maximum(cast(keys, DType::I32), 0), static_cast<double>(length - 1));
}

Tensor taken_along_rows(Tensor x, Tensor positions) {
  Indices indices = axis_variables(positions.shape());
  indices.back() = Index::variable(x.rank(), x.extent(-1));
  return x.sibling(x.graph().gather(x.id(), positions.shape(), indices, {positions.id()}));
}

Tensor with_gradient(Tensor value, const std::vector<Tensor>& inputs, GradientRule rule) {
  auto on_nodes = [on_tensors = std::move(rule)](Graph& graph, NodeId self, NodeId cotangent, int which) {
    return on_tensors({graph, self}, {graph, cotangent}, which).id();
  };
  return value.sibling(value.graph().with_derivative(value.id(), ids_of(inputs), std::move(on_nodes)));
}

Tensor with_gradient_of(Tensor value, Tensor surrogate) {
  return with_gradient(value, {surrogate}, [](Tensor, Tensor cotangent, int) { return cotangent; });
}

Tensor without_gradient(Tensor value) { return with_gradient(value, {}, nullptr); }

}  // namespace tjit
