#include "core/library/reductions.hpp"

#include <algorithm>
#include <array>

#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

using enum Reduction;

double count_over(Tensor x, const Axes& axes) { return static_cast<double>(element_count(picked(x.shape(), axes))); }

/// Applies `reduce` to the axes that the call names, and restores them if it says `keepdims`.
Tensor over_axes(Call& call, Tensor x, const std::function<Tensor(const Axes&)>& reduce) {
  Axes axes = call.axes("axis", x.rank());
  std::ranges::sort(axes);
  const Tensor result = reduce(axes);
  if (!call.flag("keepdims")) return result;
  Shape kept = x.shape();
  for (const int axis : axes) kept[axis] = 1;
  return unreduced(result, kept, axes);
}

void require_elements(Call& call, Tensor x, const Axes& axes) {
  if (count_over(x, axes) == 0)
    fail("{} of {} is over an empty axis, so it has no value", call.name(), to_string(x.type()));
}

/// The argument of a sum or a product: bool and integers become 64-bit.
Tensor terms_of(Call& call) {
  const DType own = own_dtype(call["a"]);
  return call.tensor("a", call.dtype(is_float(own) ? own : is_unsigned(own) ? DType::U64 : DType::I64));
}

template <Reduction kReduction>
Value total(Call& call) {
  const Tensor x = terms_of(call);
  return over_axes(call, x, [&](const Axes& axes) { return reduced(kReduction, x, axes); });
}

template <Reduction kReduction>
Value running_total(Call& call) {
  const auto [x, axis] = call.along_axis(terms_of(call));
  return scanned(kReduction, x, axis);
}

template <Reduction kReduction>
Value extreme(Call& call) {
  const Tensor x = call.tensor("a");
  if (call.has("axis") &&
      (call["a"].is_number() || (!call["axis"].is<Sequence>() && is_float(own_dtype(call["axis"]))))) {
    fail("the second argument of {0} is an axis; to compare two values use {0}imum", call.name());
  }
  return over_axes(call, x, [&](const Axes& axes) {
    require_elements(call, x, axes);
    return reduced(kReduction, x, axes);
  });
}

template <Reduction kReduction>
Value place_of_extreme(Call& call) {
  const Tensor x = call.tensor("a");
  if (call["axis"].is<Sequence>()) call.reject("axis", "one axis or None");
  return over_axes(call, x, [&](const Axes& axes) {
    require_elements(call, x, axes);
    return cast(axes.size() == 1 ? reduced(kReduction, x, axes) : reduced(kReduction, flattened(x), {0}), DType::I64);
  });
}

/// `any` is the Max of truth values, and `all` is their Min.
template <Reduction kReduction>
Value quantifier(Call& call) {
  const Tensor x = call.tensor("a", DType::Bool);
  return over_axes(call, x, [&](const Axes& axes) {
    if (count_over(x, axes) > 0) return reduced(kReduction, x, axes);
    return filled(call.graph(), {DType::Bool, picked(x.shape(), other_axes(axes, x.rank()))},
                  kReduction == Min ? 1 : 0);
  });
}

Value count_nonzero(Call& call) {
  const Tensor ones = cast(call.tensor("a", DType::Bool), DType::I64);
  return over_axes(call, ones, [&](const Axes& axes) { return reduced(Sum, ones, axes); });
}

/// A statistic, computed in a float type that holds the argument's values.
Tensor statistic(Call& call, const std::function<Tensor(Tensor, const Axes&)>& compute) {
  const DType own = own_dtype(call["a"]);
  const DType result = call.dtype(float_dtype(own));
  const bool needs_f64 = result == DType::F64 || own == DType::F64 || (is_integer(own) && bytes_of(own) >= 4);
  const Tensor x = call.tensor("a", needs_f64 ? DType::F64 : DType::F32);
  return over_axes(call, x, [&](const Axes& axes) { return cast(compute(x, axes), result); });
}

template <bool kTakesRoot>
Value dispersion(Call& call) {
  const double lost = number_of(call.number("ddof"));
  return statistic(call, [&](Tensor x, const Axes& axes) {
    const Tensor deviation = centred(x, axes);
    const Tensor variance = reduced(Sum, deviation * deviation, axes) / std::max(count_over(x, axes) - lost, 0.0);
    if (!kTakesRoot) return variance;
    // Where all elements are equal the slope is 0, as in PyTorch.
    return with_gradient_of(root(variance), root(where(equal(variance, 0), 1, variance)));
  });
}

Value logsumexp(Call& call) {
  const DType dtype = float_dtype(own_dtype(call["a"]));
  const Tensor x = widened(call.tensor("a", dtype));
  return over_axes(call, x, [&](const Axes& axes) {
    if (count_over(x, axes) == 0) return cast(logarithm(reduced(Sum, x, axes)), dtype);
    const Tensor peak = reduced(Max, x, axes);
    const Tensor shift = without_gradient(where(magnitude(peak) < kInfinity, peak, 0));
    return cast(logarithm(reduced(Sum, exponential(x - unreduced(shift, x.shape(), axes)), axes)) + shift, dtype);
  });
}

Value diff(Call& call) {
  constexpr int64_t kMaxOrder = 10'000;
  Tensor x = call.tensor_with_axes("a", 1);
  const int axis = call.axis("axis", x.rank());
  const int64_t order = call.integer("n", 0);
  if (order > kMaxOrder) call.reject("n", fmt::format("at most {}", kMaxOrder));
  for (int64_t i = 0; i < order && x.extent(axis) > 0; ++i) {
    const Tensor later = sliced(x, axis, 1, x.extent(axis) - 1);
    const Tensor earlier = sliced(x, axis, 0, x.extent(axis) - 1);
    x = x.dtype() == DType::Bool ? later ^ earlier : later - earlier;
  }
  return x;
}

constexpr auto kRows = std::to_array<Builtin>({
    {"sum(a, axis=None, dtype=None, keepdims=False)", "Sum; 64-bit for bool and integers", total<Sum>},
    {"prod(a, axis=None, dtype=None, keepdims=False)", "Product; 64-bit for bool and integers", total<Prod>},
    {"mean(a, axis=None, dtype=None, keepdims=False)", "Mean",
     [](Call& call) -> Value { return statistic(call, mean_over); }},
    {"var(a, axis=None, dtype=None, ddof=0, keepdims=False)", "Variance, in two passes", dispersion<false>},
    {"std(a, axis=None, dtype=None, ddof=0, keepdims=False)", "Standard deviation", dispersion<true>},
    {"max(a, axis=None, keepdims=False)", "Greatest element; NaN wins", extreme<Max>, "amax"},
    {"min(a, axis=None, keepdims=False)", "Least element; NaN wins", extreme<Min>, "amin"},
    {"argmax(a, axis=None, keepdims=False)", "Index of the first greatest element", place_of_extreme<ArgMax>},
    {"argmin(a, axis=None, keepdims=False)", "Index of the first least element", place_of_extreme<ArgMin>},
    {"any(a, axis=None, keepdims=False)", "Whether any element is non-zero", quantifier<Max>},
    {"all(a, axis=None, keepdims=False)", "Whether every element is non-zero", quantifier<Min>},
    {"count_nonzero(a, axis=None, keepdims=False)", "How many elements are non-zero", count_nonzero},
    {"logsumexp(a, axis=None, keepdims=False)", "`log(sum(exp(a)))`, without overflow", logsumexp},
    {"cumsum(a, axis=None, dtype=None)", "Running sum", running_total<Sum>},
    {"cumprod(a, axis=None, dtype=None)", "Running product", running_total<Prod>},
    {"diff(a, n=1, axis=-1)", "Differences of neighbours, `n` times over", diff},
});

}  // namespace

Tensor mean_over(Tensor x, const Axes& axes) { return reduced(Sum, x, axes) / count_over(x, axes); }

Tensor centred(Tensor x, const Axes& axes) { return x - unreduced(mean_over(x, axes), x.shape(), axes); }

Builtins reduction_functions() { return kRows; }

}  // namespace tjit::library
