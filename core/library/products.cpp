#include "core/library/products.hpp"

#include <algorithm>
#include <array>

#include "core/library/builtin.hpp"
#include "core/library/einsum.hpp"

namespace tjit::library {
namespace {

[[noreturn]] void refuse_product(Tensor a, Tensor b, std::string_view why) {
  fail("cannot multiply {} by {}: {}", to_string(a.type()), to_string(b.type()), why);
}

void check_summed_axes(Tensor a, int a_axis, Tensor b, int b_axis) {
  if (a.extent(a_axis) == b.extent(b_axis)) return;
  refuse_product(a, b, fmt::format("the summed axes have lengths {} and {}", a.extent(a_axis), b.extent(b_axis)));
}

Shape leading_axes(Tensor x) { return {x.shape().begin(), x.shape().end() - std::min(x.rank(), 2)}; }

/// `x` without the leading axes that it broadcasts along, and its labels: the axes of `batch`, then `last`.
std::pair<Tensor, Axes> batch_operand(Tensor x, const Shape& batch, const Axes& last) {
  const int count = x.rank() - static_cast<int>(last.size());
  const Axes labels = joined(axes_from(static_cast<int>(batch.size()) - count, count), last);
  Axes kept = axes_from(0, x.rank());
  std::erase_if(kept, [&](int axis) { return axis < count && x.extent(axis) != batch[labels[axis]]; });
  return {reshaped(x, picked(x.shape(), kept)), picked(labels, kept)};
}

/// Sums over pairs of axes. The result has the other axes of `a`, then those of `b`.
Tensor tensor_product(Tensor a, const Axes& a_axes, Tensor b, const Axes& b_axes) {
  Axes b_labels = axes_from(a.rank(), b.rank());
  for (size_t i = 0; i < a_axes.size(); ++i) {
    check_summed_axes(a, a_axes[i], b, b_axes[i]);
    b_labels[b_axes[i]] = a_axes[i];
  }
  const Axes result = joined(other_axes(a_axes, a.rank()), picked(b_labels, other_axes(b_axes, b.rank())));
  return contracted(a, axes_from(0, a.rank()), b, b_labels, result);
}

/// Sums over the last axis of `a` and the axis of `b` that is `kFromEnd` from its end.
template <int kFromEnd>
Value dot(Call& call) {
  const std::vector<Tensor> x = promote(call.context(), call.values());
  if (x[0].rank() == 0 || x[1].rank() == 0) return tensor_product(x[0], {}, x[1], {});
  return tensor_product(x[0], {x[0].rank() - 1}, x[1], {std::max(x[1].rank() - kFromEnd, 0)});
}

Value outer(Call& call) {
  const std::vector<Tensor> x = promote(call.context(), call.values());
  return tensor_product(flattened(x[0]), {}, flattened(x[1]), {});
}

Value tensordot(Call& call) {
  const std::vector<Tensor> x = promote(call.context(), {call["a"], call["b"]});
  const Value written = call.plain("axes");
  if (!written.is<Sequence>()) {
    const int64_t count = call.integer("axes", 0);
    if (count > std::min(x[0].rank(), x[1].rank())) call.reject("axes", "no more than either operand has");
    const Axes firsts = axes_from(0, static_cast<int>(count));
    return tensor_product(x[0], axes_from(x[0].rank() - static_cast<int>(count), static_cast<int>(count)), x[1],
                          firsts);
  }
  constexpr std::string_view kExpected = "a number, or two equally long lists of distinct axes";
  const std::vector<Value> sides = items_of(written);
  if (sides.size() != 2) call.reject("axes", kExpected);
  std::array<Axes, 2> axes;
  for (const int side : {0, 1}) {
    for (const Value& item : sides[side].is<Sequence>() ? items_of(sides[side]) : std::vector{sides[side]}) {
      axes[side].push_back(checked_axis(to_integer(call.context(), item, "an axis"), x[side].rank()));
      if (std::ranges::count(axes[side], axes[side].back()) > 1) call.reject("axes", kExpected);
    }
  }
  if (axes[0].size() != axes[1].size()) call.reject("axes", kExpected);
  return tensor_product(x[0], axes[0], x[1], axes[1]);
}

Value einsum_of(Call& call) {
  const auto* subscripts = call["subscripts"].as<std::string>();
  if (subscripts == nullptr) call.reject("subscripts", "a string, such as 'ij,jk->ik'");
  return einsum(*subscripts, promote(call.context(), call.rest().positional));
}

constexpr auto kRows = std::to_array<Builtin>({
    {"matmul(x1, x2)", "`x1 @ x2`; leading axes broadcast",
     [](Call& call) -> Value { return matrix_product(call.context(), call["x1"], call["x2"]); }},
    {"dot(a, b)", "Sums over the last axis of `a` and the last but one of `b`", dot<2>},
    {"inner(a, b)", "Sums over both last axes", dot<1>},
    {"outer(a, b)", "Every product of an element of `a` and one of `b`, as a matrix", outer},
    {"tensordot(a, b, axes=2)", "Sums over pairs of axes", tensordot},
    {"einsum(subscripts, *operands, optimize=True)", "Einstein's summation; tjit picks the order", einsum_of},
});

}  // namespace

Tensor matrix_product(Context& context, const Value& left, const Value& right) {
  const std::vector<Tensor> x = promote(context, {left, right});
  return matrix_product(x[0], x[1]);
}

Tensor matrix_product(Tensor a, Tensor b, bool transposes) {
  if (a.rank() == 0 || b.rank() == 0) refuse_product(a, b, "a matrix product needs axes; use * for a scalar");
  check_summed_axes(a, -1, b, transposes || b.rank() == 1 ? -1 : -2);
  const std::optional<Shape> batch = broadcast_shapes(leading_axes(a), leading_axes(b));
  if (!batch) refuse_product(a, b, "the leading axes do not broadcast");
  const int row = static_cast<int>(batch->size());
  const int column = row + 1;
  const int summed = row + 2;
  const Axes rows = a.rank() > 1 ? Axes{row} : Axes{};
  const Axes columns = b.rank() > 1 ? Axes{column} : Axes{};
  const auto [left, left_labels] = batch_operand(a, *batch, joined(rows, {summed}));
  const auto [right, right_labels] =
      batch_operand(b, *batch, transposes ? joined(columns, {summed}) : joined({summed}, columns));
  return contracted(left, left_labels, right, right_labels, joined(joined(axes_from(0, row), rows), columns));
}

Builtins product_functions() { return kRows; }

}  // namespace tjit::library
