#include "core/library/attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/library/products.hpp"
#include "core/library/softmax.hpp"

namespace tjit::library {
namespace {

/// Splits the axis of heads, the third from the end, into `groups` and the heads within each.
Tensor grouped(Tensor x, int64_t groups) {
  return x.rank() < 3 ? x : with_split_axis(x, x.rank() - 3, x.extent(-3) == 1 ? 1 : groups);
}

/// The number of key heads if each serves several query heads, or else nothing.
std::optional<int64_t> key_groups(Tensor q, Tensor k, Tensor v) {
  const auto heads = [](Tensor x) { return x.rank() < 3 ? 1 : x.extent(-3); };
  const int64_t groups = std::max(heads(k), heads(v));
  if (groups <= 1 || heads(q) == 1 || groups == heads(q)) return std::nullopt;
  if (heads(q) % groups != 0 || (heads(k) != heads(v) && std::min(heads(k), heads(v)) != 1)) {
    fail("the heads of the queries {} must be a multiple of those of the keys {} and the values {}",
         to_string(q.type()), to_string(k.type()), to_string(v.type()));
  }
  return groups;
}

/// The reverse of `grouped`.
Tensor ungrouped(Tensor x) { return with_merged_axes(x, x.rank() - 4); }

Tensor masked_scores(Call& call, Tensor scores, std::optional<int64_t> groups) {
  if (call.has("mask")) {
    const bool allows = own_dtype(call["mask"]) == DType::Bool;
    if (!allows && !is_float(own_dtype(call["mask"]))) call.reject("mask", "a bool or float tensor");
    Tensor mask = call.tensor("mask", allows ? DType::Bool : scores.dtype());
    mask = broadcast_checked(mask, (groups ? ungrouped(scores) : scores).shape(), "the mask");
    mask = reshaped(mask, scores.shape());
    scores = allows ? where(mask, scores, -kInfinity) : scores + mask;
  }
  if (!call.flag("causal")) return scores;
  if (scores.extent(-2) != scores.extent(-1)) {
    fail("causal attention needs as many queries as keys, but got {} and {}; use a mask", scores.extent(-2),
         scores.extent(-1));
  }
  const Indices at = axis_variables(scores.shape());
  const Region past = Region::where(at[scores.rank() - 2] - at.back());
  return where(region_mask(call.graph(), scores.shape(), past), scores, -kInfinity);
}

/// Weighs the values by the softmax of the scores. A row that is fully masked gives 0, and has no gradient.
Tensor weighted_values(Tensor scores, Tensor v, bool may_be_empty) {
  const Axes keys{scores.rank() - 1};
  const Tensor result = matrix_product(softmax_over(scores, keys), v);
  if (!may_be_empty || scores.size() == 0) return result;
  const Tensor is_empty = equal(reduced(Reduction::Max, scores, keys), -kInfinity);
  const auto unless_empty = [&](Tensor x) {
    return where(spread(is_empty, x.shape(), axes_from(x.rank() - scores.rank(), is_empty.rank())), 0, x);
  };
  // The NaN in such a row would reach the gradient, so that goes by way of finite scores.
  return unless_empty(with_gradient_of(result, matrix_product(softmax_over(unless_empty(scores), keys), v)));
}

}  // namespace

Value attention(Call& call) {
  const DType dtype = float_dtype(common_dtype({call["q"], call["k"], call["v"]}));
  Tensor q = call.tensor_with_axes("q", 2);
  Tensor k = call.tensor_with_axes("k", 2);
  Tensor v = call.tensor_with_axes("v", 2);
  if (q.extent(-1) != k.extent(-1)) call.reject("k", "as deep as the queries " + to_string(q.type()));
  if (k.extent(-2) != v.extent(-2)) call.reject("v", "as many tokens as the keys " + to_string(k.type()));
  const std::optional<int64_t> groups = key_groups(q, k, v);
  for (Tensor* x : {&q, &k, &v}) *x = cast(groups ? grouped(*x, *groups) : *x, carrier_of(dtype));

  Tensor scores = matrix_product(q, k, true);
  const double usual_scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(q.extent(-1), 1)));
  scores = call.has("scale") ? scores * call.tensor_like("scale", scores) : scores * usual_scale;
  const Tensor result = weighted_values(masked_scores(call, scores, groups), v, call.has("mask"));
  return cast(groups ? ungrouped(result) : result, dtype);
}

}  // namespace tjit::library
