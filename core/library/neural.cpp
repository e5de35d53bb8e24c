#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/library/arithmetic.hpp"
#include "core/library/builtin.hpp"
#include "core/library/products.hpp"
#include "core/library/reductions.hpp"

namespace tjit::library {
namespace {

/// A formula of the argument `x`, element by element. A plain number gives a plain number.
Value activation(Call& call, const std::function<Tensor(Tensor)>& formula) {
  return elementwise(call.context(), {call["x"]}, Working::WideFloat, [&](Operands x) { return formula(x[0]); });
}

/// A formula of the tensor `x`, in f32 or f64, rounded once.
Tensor on_floats(Call& call, const std::function<Tensor(Tensor)>& formula) {
  const DType dtype = float_dtype(common_dtype({call["x"]}));
  return cast(formula(widened(call.tensor("x", dtype))), dtype);
}

/// An argument such as a slope or a weight, in the type of the tensor that it applies to.
Tensor setting(Call& call, std::string_view parameter, Tensor like) {
  return broadcast_checked(call.tensor(parameter, like.dtype()), like.shape(), call.describe(parameter));
}

Value relu(Call& call) {
  return elementwise(call.context(), call.values(), Working::Number, [](Operands x) {
    return with_gradient(maximum(x[0], 0), x, [](Tensor y, Tensor g, int) { return where(y <= 0, 0, g); });
  });
}

Value leaky_relu(Call& call) {
  return on_floats(call, [&](Tensor x) { return where(x > 0, x, x * setting(call, "negative_slope", x)); });
}

Tensor soft_ramp(Tensor x) {
  // log(1 + small), plus what rounding the sum has lost: as accurate as log1p, and faster.
  const Tensor small = exponential(-magnitude(x));
  const Tensor sum = 1 + small;
  const Tensor value = maximum(x, 0) + (logarithm(sum) + (small - (sum - 1)) / sum);
  return with_gradient(value, {x}, [](Tensor y, Tensor g, int) { return g * sigmoid(y.operand(1)); });
}

Value softplus(Call& call) {
  const double beta = number_of(call.number("beta"));
  return activation(call, [&](Tensor x) { return beta == 1 ? soft_ramp(x) : soft_ramp(x * beta) / beta; });
}

Value elu(Call& call) {
  return on_floats(call, [&](Tensor x) {
    const Tensor is_positive = x > 0;
    return where(is_positive, x, setting(call, "alpha", x) * compute(ScalarOp::Expm1, {where(is_positive, 0, x)}));
  });
}

Value gelu(Call& call) {
  using namespace std::numbers;
  const bool is_exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return activation(call, [&](Tensor x) {
    const Tensor curve = is_exact ? compute(ScalarOp::Erf, {x * (sqrt2 / 2)})
                                  : compute(ScalarOp::Tanh, {sqrt2 * inv_sqrtpi * (x + 0.044715 * (x * x * x))});
    return 0.5 * x * (1 + curve);
  });
}

/// A reduction, repeated along the axes that it is over.
Tensor across(Reduction reduction, Tensor x, const Axes& axes) {
  return unreduced(reduced(reduction, x, axes), x.shape(), axes);
}

Tensor softmax_over(Tensor x, const Axes& axes) {
  if (x.size() == 0) return x;
  const Tensor weights = exponential(x - across(Reduction::Max, x, axes));
  return with_gradient(weights / across(Reduction::Sum, weights, axes), {x},
                       [axes](Tensor y, Tensor g, int) { return y * (g - across(Reduction::Sum, g * y, axes)); });
}

Tensor log_softmax_over(Tensor x, const Axes& axes) {
  if (x.size() == 0) return x;
  const Tensor lowered = x - across(Reduction::Max, x, axes);
  const Tensor total = logarithm(reduced(Reduction::Sum, exponential(lowered), axes));
  return with_gradient(lowered - unreduced(total, x.shape(), axes), {x}, [axes](Tensor y, Tensor g, int) {
    return g - exponential(y) * across(Reduction::Sum, g, axes);
  });
}

template <Tensor (*kFormula)(Tensor, const Axes&)>
Value distribution(Call& call) {
  return on_floats(call, [&](Tensor x) {
    Axes axes = call.axes("axis", x.rank());
    std::ranges::sort(axes);
    return kFormula(x, axes);
  });
}

/// Scales each row to a mean square of 1, after centring it if `kCentres`, and applies the weight and the bias.
template <bool kCentres>
Value normalisation(Call& call) {
  const DType dtype =
      float_dtype(common_dtype(kCentres ? call.given({"x", "weight", "bias"}) : call.given({"x", "weight"})));
  Tensor x = cast(call.tensor_with_axes("x", 1), carrier_of(dtype));
  const Axes last{x.rank() - 1};
  if (kCentres) x = centred(x, last);
  const Tensor power = mean_over(x * x, last);
  x = x * unreduced(inverse_root(power + setting(call, "eps", power)), x.shape(), last);
  if (call.has("weight")) x = x * setting(call, "weight", x);
  if (kCentres && call.has("bias")) x = x + setting(call, "bias", x);
  return cast(x, dtype);
}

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
    const bool allows = common_dtype({call["mask"]}) == DType::Bool;
    if (!allows && !is_float(common_dtype({call["mask"]}))) call.reject("mask", "a bool or float tensor");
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
  Region past;
  past.require(at[scores.rank() - 2] - at.back());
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
  scores = call.has("scale") ? scores * setting(call, "scale", scores) : scores * usual_scale;
  const Tensor result = weighted_values(masked_scores(call, scores, groups), v, call.has("mask"));
  return cast(groups ? ungrouped(result) : result, dtype);
}

constexpr auto kRows = std::to_array<Builtin>({
    {"relu(x)", "`maximum(x, 0)`", relu},
    {"leaky_relu(x, negative_slope=0.01)", "`x` where it is positive, else `negative_slope * x`", leaky_relu},
    {"elu(x, alpha=1.0)", "`x` where it is positive, else `alpha * expm1(x)`", elu},
    {"sigmoid(x)", "`1 / (1 + exp(-x))`", [](Call& call) { return activation(call, sigmoid); }},
    {"silu(x)", "`x * sigmoid(x)`",
     [](Call& call) { return activation(call, [](Tensor x) { return x * sigmoid(x); }); }},
    {"softplus(x, beta=1.0)", "`log(1 + exp(beta * x)) / beta`", softplus},
    {"gelu(x, approximate='none')", "`x` times the normal distribution function, or its 'tanh' form", gelu},
    {"softmax(x, axis=-1)", "`exp(x) / sum(exp(x))`, without overflow", distribution<softmax_over>},
    {"log_softmax(x, axis=-1)", "The logarithm of `softmax`", distribution<log_softmax_over>},
    {"layer_norm(x, weight=None, bias=None, eps=1e-5)", "Mean 0 and variance 1 over the last axis",
     normalisation<true>},
    {"rms_norm(x, weight=None, eps=1e-6)", "Mean square 1 over the last axis", normalisation<false>},
    {"attention(q, k, v, mask=None, causal=False, scale=None)", "`softmax(scale * q @ k.mT) @ v`", attention},
});

}  // namespace

Builtins neural_functions() { return kRows; }

}  // namespace tjit::library
