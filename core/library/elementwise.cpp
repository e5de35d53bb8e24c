#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/graph/math_functions.hpp"
#include "core/library/arithmetic.hpp"
#include "core/library/builtin.hpp"

namespace tjit::library {
namespace {

using enum ScalarOp;

/// A row for a formula of all the arguments.
template <Working kWorking, Tensor (*kFormula)(Operands)>
Value formula(Call& call) {
  return elementwise(call.context(), call.values(), kWorking, kFormula);
}

template <ScalarOp kOp>
Tensor primitive(Operands x) {
  return compute(kOp, {x.begin(), x.end()});
}

Value apply_math_function(Call& call) {
  const ScalarOp op = op_of(*std::ranges::find(math_functions(), call.signature(), &MathFunction::signature));
  return elementwise(call.context(), call.values(), Working::Float, [&](Operands x) {
    return compute(op, {x.begin(), x.end()});
  });
}

template <ScalarOp kOp>
Tensor rounded(Operands x) {
  return is_float(x[0].dtype()) ? compute(kOp, {x[0]}) : x[0];
}

template <ScalarOp kOp>
Tensor extreme(Operands x) {
  return compute(x[0].dtype() != DType::Bool ? kOp : kOp == Max ? Or : And, {x[0], x[1]});
}

template <ScalarOp kOp>
Tensor extreme_number(Operands x) {
  return where(not_equal(x[0], x[0]), x[1], where(not_equal(x[1], x[1]), x[0], extreme<kOp>(x)));
}

template <ScalarOp kOp>
Tensor logical(Operands x) {
  std::vector<TensorOrNumber> truths;
  for (const Tensor operand : x) truths.emplace_back(cast(operand, DType::Bool));
  return compute(kOp, truths);
}

Tensor absolute(Operands x) { return is_float(x[0].dtype()) || is_signed(x[0].dtype()) ? magnitude(x[0]) : x[0]; }
Tensor sign(Operands x) { return where(x[0] > 0, 1, where(x[0] < 0, -1, magnitude(x[0]))); }
Tensor reciprocal(Operands x) { return 1 / x[0]; }
Tensor is_nan(Operands x) { return not_equal(x[0], x[0]); }
Tensor is_infinite(Operands x) { return equal(magnitude(x[0]), kInfinity); }
Tensor is_finite(Operands x) { return magnitude(x[0]) < kInfinity; }
Tensor is_negative(Operands x) { return sign_bit(x[0]); }
Tensor copy_sign(Operands x) { return with_sign(x[0], x[1]); }
Tensor degrees(Operands x) { return x[0] * (180 / std::numbers::pi); }
Tensor radians(Operands x) { return x[0] * (std::numbers::pi / 180); }

Tensor truncated_remainder(Operands x) {
  if (is_float(x[0].dtype())) return compute(Fmod, {x[0], x[1]});
  const Tensor rest = compute(FloorMod, {x[0], x[1]});
  return where(not_equal(rest, 0) & ((x[0] < 0) ^ (x[1] < 0)), rest - x[1], rest);
}

Tensor hypotenuse(Operands x) {
  const Tensor a = magnitude(x[0]);
  const Tensor b = magnitude(x[1]);
  const Tensor larger = maximum(a, b);
  const Tensor ratio = minimum(a, b) / where(equal(larger, 0), 1, larger);
  return where(equal(a, kInfinity) | equal(b, kInfinity), kInfinity, larger * root(1 + ratio * ratio));
}

/// a - b, but zero for two equal infinities.
Tensor gap(Tensor a, Tensor b) { return with_gradient_of(where(equal(a, b), 0, a - b), a - b); }

Tensor log_add_exp(Operands x) {
  const Shape shape = common_shape(x);
  const Tensor a = broadcast_to(x[0], shape);
  const Tensor b = broadcast_to(x[1], shape);
  // Near a result of zero the two terms cancel, so f32 would not do.
  const Tensor distance = magnitude(gap(cast(a, DType::F64), cast(b, DType::F64)));
  const Tensor value = cast(maximum(a, b), DType::F64) + compute(Log1p, {exponential(-distance)});
  return with_gradient(cast(value, a.dtype()), {a, b}, [](Tensor y, Tensor g, int which) {
    return g * sigmoid(gap(y.operand(1 + which), y.operand(2 - which)));
  });
}

Value abs(Call& call) {
  const std::optional<Integer> integer = integer_of(call["x"]);
  if (integer && *integer < 0) return apply(call.context(), UnaryOperator::Minus, call["x"]);
  return integer ? *integer : formula<Working::Promoted, absolute>(call);
}

Value square(Call& call) {
  if (call["x"].is_number()) return apply(call.context(), BinaryOperator::Multiply, call["x"], call["x"]);
  return elementwise(call.context(), call.values(), Working::Number, [](Operands x) { return x[0] * x[0]; });
}

Value round(Call& call) {
  const int64_t decimals = call.integer("decimals");
  return elementwise(call.context(), {call["a"]}, Working::Promoted, [&](Operands x) {
    const DType dtype = x[0].dtype();
    if (decimals == 0 || (decimals > 0 && !is_float(dtype))) return rounded<Round>(x);
    const Tensor wide = is_float(dtype) ? widened(x[0]) : cast(x[0], DType::F64);
    const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
    return cast(decimals > 0 ? compute(Round, {wide * scale}) / scale : compute(Round, {wide / scale}) * scale, dtype);
  });
}

Value clip(Call& call) {
  const std::vector<Value> lows = call.given({"a_min", "min"});
  const std::vector<Value> highs = call.given({"a_max", "max"});
  if (lows.size() > 1 || highs.size() > 1) fail("clip got two values for one bound");
  return elementwise(call.context(), joined(joined({call["a"]}, lows), highs), Working::Promoted, [&](Operands x) {
    // At a bound the whole gradient goes to the operand, where maximum and minimum would share it. A NaN passes none.
    Tensor value = x[0];
    Tensor route = x[0];
    if (!lows.empty()) {
      route = where(value >= x[1], route, where(value < x[1], x[1], 0));
      value = extreme<Max>({value, x[1]});
    }
    if (!highs.empty()) {
      route = where(value <= x.back(), route, where(value > x.back(), x.back(), 0));
      value = extreme<Min>({value, x.back()});
    }
    return with_gradient_of(value, route);
  });
}

Value select(Call& call) {
  const std::vector<Value> branches{call["x"], call["y"]};
  if (std::ranges::all_of(call.values(), &Value::is_number)) {
    const bool truth = is_true(call["condition"]);
    return elementwise(call.context(), branches, Working::Promoted, [&](Operands x) { return x[truth ? 0 : 1]; });
  }
  const Tensor condition = call.tensor("condition", DType::Bool);
  const std::vector<Tensor> x = promote(call.context(), branches);
  common_shape({condition, x[0], x[1]});
  return where(condition, x[0], x[1]);
}

Value nan_to_num(Call& call) {
  const auto replacement = [&](std::string_view name, DType dtype, Scalar infinity) {
    // The bits just below an infinity's are those of the largest finite number.
    return call.has(name) ? number_of(call.number(name)) : Scalar{dtype, infinity.bits - 1}.as_double();
  };
  return elementwise(call.context(), {call["x"]}, Working::Promoted, [&](Operands x) {
    const DType dtype = x[0].dtype();
    if (!is_float(dtype)) return x[0];
    const Tensor bounded =
        where(equal(x[0], kInfinity), replacement("posinf", dtype, Scalar::highest(dtype)),
              where(equal(x[0], -kInfinity), replacement("neginf", dtype, Scalar::lowest(dtype)), x[0]));
    return where(is_nan(x), number_of(call.number("nan")), bounded);
  });
}

Value is_close(Call& call) {
  const double relative = number_of(call.number("rtol"));
  const double absolute = number_of(call.number("atol"));
  const bool equal_nan = call.flag("equal_nan");
  return elementwise(call.context(), {call["a"], call["b"]}, Working::Float, [&](Operands x) {
    const Tensor a = widened(x[0]);
    const Tensor b = widened(x[1]);
    const Tensor close = equal(a, b) | ((magnitude(a - b) <= absolute + relative * magnitude(b)) & is_finite({b}));
    return equal_nan ? close | (is_nan({a}) & is_nan({b})) : close;
  });
}

Value astype(Call& call) {
  const DType dtype = call.dtype(DType::F32);
  // Plain integers wrap, as those in a tensor do.
  const bool wraps = is_integer(dtype) && dtype != DType::U64 && own_dtype(call["x"]) == DType::I64;
  return wraps ? cast(call.tensor("x"), dtype) : call.tensor("x", dtype);
}

Value reinterpret(Call& call) {
  const Tensor x = call.tensor("x");
  const DType dtype = call.dtype(DType::F32);
  if (bytes_of(dtype) != bytes_of(x.dtype())) {
    fail("bitcast needs dtypes of one size, but got {} and {}", to_string(x.type()), name_of(dtype));
  }
  return dtype == DType::Bool || x.dtype() == DType::Bool ? cast(x, dtype) : bitcast(x, dtype);
}

Value plain_int(Call& call) {
  Value number = call.number("x");
  if (const std::optional<Integer> integer = integer_of(number)) return *integer;
  if (!(std::abs(number_of(number)) < 0x1p127)) fail("{} cannot be an integer", to_string(number));
  return static_cast<Integer>(number_of(number));
}

using enum Working;

constexpr auto kRows = std::to_array<Builtin>({
    {"abs(x)", "Magnitude", abs, "absolute fabs"},
    {"sign(x)", "-1, 0 or 1; NaN for NaN", formula<Number, sign>},
    {"square(x)", "`x * x`", square},
    {"reciprocal(x)", "`1 / x`", formula<Float, reciprocal>},
    {"sqrt(x)", "Square root", formula<Float, primitive<Sqrt>>},
    {"rsqrt(x)", "`1 / sqrt(x)`", formula<Float, primitive<Rsqrt>>},
    {"logaddexp(x1, x2)", "`log(exp(x1) + exp(x2))`, without overflow", formula<WideFloat, log_add_exp>},
    {"hypot(x1, x2)", "`sqrt(x1 ** 2 + x2 ** 2)`, without overflow", formula<WideFloat, hypotenuse>},
    {"degrees(x)", "Radians to degrees", formula<WideFloat, degrees>, "rad2deg"},
    {"radians(x)", "Degrees to radians", formula<WideFloat, radians>, "deg2rad"},
    {"floor(x)", "Rounds down", formula<Promoted, rounded<Floor>>},
    {"ceil(x)", "Rounds up", formula<Promoted, rounded<Ceil>>},
    {"trunc(x)", "Rounds towards zero", formula<Promoted, rounded<Trunc>>, "fix"},
    {"round(a, decimals=0)", "Rounds to nearest, and ties to even", round, "around rint"},
    {"fmod(x1, x2)", "The remainder that has the sign of `x1`", formula<Number, truncated_remainder>},
    {"copysign(x1, x2)", "The magnitude of `x1` with the sign of `x2`", formula<Float, copy_sign>},
    {"signbit(x)", "Whether the sign bit is set", formula<Float, is_negative>},
    {"isnan(x)", "Whether it is NaN", formula<Float, is_nan>},
    {"isinf(x)", "Whether it is infinite", formula<Float, is_infinite>},
    {"isfinite(x)", "Whether it is neither", formula<Float, is_finite>},
    {"isclose(a, b, rtol=1e-5, atol=1e-8, equal_nan=False)", "`abs(a - b) <= atol + rtol * abs(b)`", is_close},
    {"nan_to_num(x, copy=True, nan=0.0, posinf=None, neginf=None)", "Replaces NaN and infinities", nan_to_num},
    {"maximum(x1, x2)", "The greater; NaN wins", formula<Promoted, extreme<Max>>},
    {"minimum(x1, x2)", "The lesser; NaN wins", formula<Promoted, extreme<Min>>},
    {"fmax(x1, x2)", "The greater; NaN loses", formula<Promoted, extreme_number<Max>>},
    {"fmin(x1, x2)", "The lesser; NaN loses", formula<Promoted, extreme_number<Min>>},
    {"clip(a, a_min=None, a_max=None, min=None, max=None)", "Limits to a range", clip},
    {"where(condition, x, y)", "`x` where the condition holds, else `y`", select},
    {"logical_and(x1, x2)", "Whether both are non-zero", formula<Promoted, logical<And>>},
    {"logical_or(x1, x2)", "Whether either is non-zero", formula<Promoted, logical<Or>>},
    {"logical_xor(x1, x2)", "Whether exactly one is non-zero", formula<Promoted, logical<Xor>>},
    {"logical_not(x)", "Whether it is zero", formula<Promoted, logical<Not>>},
    {"astype(x, dtype)", "Converts, and always gives a tensor", astype},
    {"bitcast(x, dtype)", "The same bits as another dtype of the same size", reinterpret},
    {"int(x)", "A plain integer, rounded towards zero; a tensor is read at compile time", plain_int},
    {"float(x)", "A plain float; a tensor is read at compile time",
     [](Call& call) -> Value { return number_of(call.number("x")); }},
});

}  // namespace

Builtins elementwise_functions() { return kRows; }

Builtins transcendental_functions() {
  static const std::vector<Builtin> rows = [] {
    std::vector<Builtin> all;
    for (const MathFunction& function : math_functions()) {
      Builtin& row = all.emplace_back(Builtin{function.signature, function.summary, apply_math_function});
      if (function.c_name != row.name()) row.aliases = function.c_name;
    }
    return all;
  }();
  return rows;
}

}  // namespace tjit::library
