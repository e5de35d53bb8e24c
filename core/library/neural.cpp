#include <algorithm>
#include <array>
#include <numbers>

#include "core/library/arithmetic.hpp"
#include "core/library/attention.hpp"
#include "core/library/builtin.hpp"
#include "core/library/reductions.hpp"
#include "core/library/softmax.hpp"

namespace tjit::library {
namespace {

/// A formula of the argument `x`, element by element. A plain number gives a plain number.
Value activation(Call& call, const std::function<Tensor(Tensor)>& formula) {
  return elementwise(call.context(), {call["x"]}, Working::WideFloat, [&](Operands x) { return formula(x[0]); });
}

/// A formula of the tensor `x`, in f32 or f64, rounded once.
Tensor on_floats(Call& call, const std::function<Tensor(Tensor)>& formula) {
  const DType dtype = float_dtype(own_dtype(call["x"]));
  return cast(formula(widened(call.tensor("x", dtype))), dtype);
}

Value relu(Call& call) {
  return elementwise(call.context(), call.values(), Working::Number, [](Operands x) {
    return with_gradient(maximum(x[0], 0), x, [](Tensor y, Tensor g, int) { return where(y <= 0, 0, g); });
  });
}

Value leaky_relu(Call& call) {
  return on_floats(call, [&](Tensor x) { return where(x > 0, x, x * call.tensor_like("negative_slope", x)); });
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
  if (beta == 1) return activation(call, soft_ramp);
  return activation(call, [&](Tensor x) {
    // From here on the ramp is straight even in f64, and the product may have overflowed.
    constexpr double kStraight = 40;
    const Tensor scaled = x * beta;
    return where(scaled > kStraight, x, soft_ramp(scaled) / beta);
  });
}

Value elu(Call& call) {
  return on_floats(call, [&](Tensor x) {
    const Tensor is_positive = x > 0;
    return where(is_positive, x, call.tensor_like("alpha", x) * compute(ScalarOp::Expm1, {where(is_positive, 0, x)}));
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
  x = x * unreduced(inverse_root(power + call.tensor_like("eps", power)), x.shape(), last);
  if (call.has("weight")) x = x * call.tensor_like("weight", x);
  if (kCentres && call.has("bias")) x = x + call.tensor_like("bias", x);
  return cast(x, dtype);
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
