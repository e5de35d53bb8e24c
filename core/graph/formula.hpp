#pragma once

// Primitives with the conveniences that every composition needs: broadcasting, numbers as operands, and accumulation
// in at least 32 bits. Nothing here promotes: tensors that meet must have one dtype.

#include <functional>
#include <optional>
#include <vector>

#include "core/graph/tensor.hpp"
#include "core/support/joined.hpp"

namespace tjit {

using Axes = std::vector<int>;

/// `count` axes in a row.
Axes axes_from(int first, int count);
/// The axes of a tensor of this rank that are not among `axes`.
Axes other_axes(const Axes& axes, int rank);

/// `items[axis]` for each of `axes`.
template <class Item>
std::vector<Item> picked(const std::vector<Item>& items, const Axes& axes) {
  std::vector<Item> result;
  for (const int axis : axes) result.push_back(items[axis]);
  return result;
}

std::vector<NodeId> ids_of(const std::vector<Tensor>& tensors);

// Sources.

Tensor filled(Graph& graph, const TensorType& type, double value);
Tensor filled_like(Tensor like, double value);
/// Exact, where a double would not be.
Tensor filled_with_integer(Graph& graph, const TensorType& type, int64_t value);
/// An index expression at each position: as i32 if that holds it, else as i64.
Tensor tabulated(Graph& graph, const Shape& shape, const Index& value);
Tensor region_mask(Graph& graph, const Shape& shape, const Region& region);

// Elementwise operations.

/// An operand of a formula. A number takes the type of the tensor that it meets.
struct TensorOrNumber {
  TensorOrNumber(Tensor value) : tensor(value) {}  // NOLINT(google-explicit-constructor)
  TensorOrNumber(double value) : number(value) {}  // NOLINT(google-explicit-constructor)

  std::optional<Tensor> tensor;
  double number = 0;
};

/// NumPy's broadcasting. Gives nothing if the shapes do not agree.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);
/// A scalar operation on operands that broadcast. At least one of those that give the dtype is a tensor.
Tensor compute(ScalarOp op, const std::vector<TensorOrNumber>& operands);
Tensor cast(Tensor x, DType dtype);
Tensor bitcast(Tensor x, DType dtype);
/// In a dtype of at least 32 bits that holds every value.
Tensor widened(Tensor x);

// clang-format off
inline Tensor operator-(Tensor x) { return compute(ScalarOp::Neg, {x}); }
inline Tensor operator~(Tensor x) { return compute(ScalarOp::Not, {x}); }
inline Tensor operator+(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Add, {a, b}); }
inline Tensor operator-(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Sub, {a, b}); }
inline Tensor operator*(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Mul, {a, b}); }
inline Tensor operator/(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Div, {a, b}); }
inline Tensor operator&(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::And, {a, b}); }
inline Tensor operator|(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Or, {a, b}); }
inline Tensor operator^(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Xor, {a, b}); }
inline Tensor operator<<(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Shl, {a, b}); }
inline Tensor operator>>(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Shr, {a, b}); }
inline Tensor operator<(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Lt, {a, b}); }
inline Tensor operator<=(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Le, {a, b}); }
inline Tensor operator>(TensorOrNumber a, TensorOrNumber b) { return b < a; }
inline Tensor operator>=(TensorOrNumber a, TensorOrNumber b) { return b <= a; }
inline Tensor equal(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Eq, {a, b}); }
inline Tensor not_equal(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Ne, {a, b}); }
inline Tensor maximum(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Max, {a, b}); }
inline Tensor minimum(TensorOrNumber a, TensorOrNumber b) { return compute(ScalarOp::Min, {a, b}); }
inline Tensor where(Tensor test, TensorOrNumber yes, TensorOrNumber no) { return compute(ScalarOp::Select, {test, yes, no}); }
inline Tensor magnitude(Tensor x) { return compute(ScalarOp::Abs, {x}); }
inline Tensor exponential(Tensor x) { return compute(ScalarOp::Exp, {x}); }
inline Tensor logarithm(Tensor x) { return compute(ScalarOp::Log, {x}); }
inline Tensor root(Tensor x) { return compute(ScalarOp::Sqrt, {x}); }
inline Tensor inverse_root(Tensor x) { return compute(ScalarOp::Rsqrt, {x}); }
// clang-format on

// Views.

Tensor view(Tensor x, const Shape& shape, const Indices& indices, const Region& region = {});
/// A view in which `axis` has `extent` elements, and reads `x` at `source(position along the axis)`.
Tensor view_along(Tensor x, int axis, int64_t extent, const std::function<Index(const Index&)>& source);
Tensor reshaped(Tensor x, const Shape& shape);
Tensor flattened(Tensor x);
/// With a new axis at `axis`, along which it repeats.
Tensor with_new_axis(Tensor x, int axis, int64_t extent = 1);
/// With two neighbouring axes as one: `axis` and the next.
Tensor with_merged_axes(Tensor x, int axis);
/// With `axis` as two, of which the first has `outer` elements.
Tensor with_split_axis(Tensor x, int axis, int64_t outer);
/// Axis `i` of the result is axis `order[i]` of `x`.
Tensor permuted(Tensor x, const Axes& order);
Tensor sliced(Tensor x, int axis, int64_t start, int64_t length);
Tensor flipped(Tensor x, int axis);
/// Moves the elements `distance` places up an axis, and fills the gap with `fill`.
Tensor shifted(Tensor x, int axis, int64_t distance, double fill);
/// Axis `i` of `x` becomes axis `axes[i]` of the result, which repeats it along the others.
Tensor spread(Tensor x, const Shape& shape, const Axes& axes);
/// Aligned at the last axis, as in NumPy.
Tensor broadcast_to(Tensor x, const Shape& shape);
/// The result of reducing a tensor of this shape over `axes`, repeated along them again.
Tensor unreduced(Tensor x, const Shape& shape, const Axes& axes);

// Accumulations. They work on `widened` operands, and round once to the operands' dtype.

/// `axes` are in ascending order. The Arg forms give the primitive's dtype.
Tensor reduced(Reduction reduction, Tensor x, const Axes& axes);
Tensor scanned(Reduction reduction, Tensor x, int axis);
/// A sum of products. Labels are any numbers; one that is not in `result` is on both operands and is summed over.
Tensor contracted(Tensor left, const Axes& left_labels, Tensor right, const Axes& right_labels, const Axes& result);
Tensor scattered(Tensor base, Tensor updates, const Indices& indices, const std::vector<NodeId>& positions, bool adds);

// Sorting. Rows lie along the last axis.

/// The `count` least keys of each row, which are i32 or i64, in ascending order.
Tensor least_keys(Tensor keys, int64_t count);
/// As i64 keys that are all different: each i32 key, and then its position in its row.
Tensor with_positions(Tensor keys);
/// The i32 positions in keys that `with_positions` made from rows of this length.
Tensor positions_in(Tensor keys, int64_t length);
/// The elements of each row of `x` at the positions in the same row of `positions`.
Tensor taken_along_rows(Tensor x, Tensor positions);

// Rules for gradients. A rule reaches the graph only through its arguments, so that it can be batched.

/// Given the result and its cotangent, builds the cotangent of input `which`, which is `result.operand(1 + which)`.
using GradientRule = std::function<Tensor(Tensor result, Tensor cotangent, int which)>;

Tensor with_gradient(Tensor value, const std::vector<Tensor>& inputs, GradientRule rule);
/// `value`, differentiated as if it were `surrogate`, which has the same type.
Tensor with_gradient_of(Tensor value, Tensor surrogate);
Tensor without_gradient(Tensor value);

}  // namespace tjit
