#include "core/library/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/library/plain.hpp"
#include "core/reference/reference.hpp"
#include "core/support/error.hpp"

namespace tjit::library {
namespace {

using enum BinaryOperator;

Value on_plain_numbers(const std::vector<Value>& numbers, DType dtype, const Formula& formula) {
  const auto needs_u64 = [](const Value& number) { return integer_of(number) > Integer{INT64_MAX}; };
  if (is_integer(dtype)) dtype = std::ranges::any_of(numbers, needs_u64) ? DType::U64 : DType::I64;
  if (is_float(dtype)) dtype = DType::F64;
  Graph scratch;
  std::vector<Tensor> constants;
  for (const Value& number : numbers) constants.emplace_back(scratch, scratch.constant(to_scalar(number, dtype)));
  const std::array result{formula(constants).id()};
  return plain_number(evaluate_nodes(scratch, result, nullptr)[0].at(0));
}

/// Where `rest`, which has the dividend's sign, is one divisor short of Python's remainder.
Tensor crosses_zero(Tensor rest, Tensor divisor) { return not_equal(rest, 0) & ((rest < 0) ^ (divisor < 0)); }

Tensor floor_remainder(Tensor a, Tensor b) {
  if (!is_float(a.dtype())) return compute(ScalarOp::FloorMod, {a, b});
  const Tensor rest = compute(ScalarOp::Fmod, {a, b});
  const Tensor result = where(crosses_zero(rest, b), rest + b, rest);
  return with_gradient_of(with_sign(result, b), result);
}

/// For floats, the quotient that goes with the exact remainder, which is not always the floor of a / b.
Tensor floor_quotient(Tensor a, Tensor b) {
  if (!is_float(a.dtype())) return compute(ScalarOp::FloorDiv, {a, b});
  const DType dtype = a.dtype();
  a = widened(a);
  b = widened(b);
  const Tensor rest = compute(ScalarOp::Fmod, {a, b});
  const Tensor close = (a - rest) / b - cast(crosses_zero(rest, b), a.dtype());
  const Tensor below = compute(ScalarOp::Floor, {close});
  const Tensor whole = where(close - below > 0.5, below + 1, below);
  const Tensor ratio = a / b;
  return without_gradient(cast(where(equal(b, 0), ratio, with_sign(whole, ratio)), dtype));
}

/// By squaring. `exponent` is positive.
Tensor raised(Tensor base, uint64_t exponent) {
  std::optional<Tensor> result;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = result ? *result * base : base;
    if (exponent > 1) base = base * base;
  }
  return *result;
}

/// A negative exponent gives the power rounded towards zero.
Tensor integer_power(Tensor base, Tensor exponent) {
  Tensor result = filled_like(base, 1);
  Tensor square = base;
  for (int bit = 0; bit < 8 * bytes_of(base.dtype()); ++bit) {
    result = where(equal((exponent >> bit) & 1, 1), result * square, result);
    square = square * square;
  }
  return is_signed(base.dtype()) ? where((exponent < 0) & not_equal(magnitude(base), 1), 0, result) : result;
}

/// A float power from at most three roundings, which keeps it within 4 ulp, if the exponent allows that.
std::optional<Tensor> cheap_power(Tensor x, double exponent) {
  if (exponent == 0.5) return root(x);
  if (exponent == 1 || exponent == 2 || exponent == 3 || exponent == 4) return raised(x, std::lround(exponent));
  if (exponent == -1 || exponent == -2) return raised(1 / x, std::lround(-exponent));
  if (exponent != -0.5 && std::abs(exponent) != 1.5) return std::nullopt;
  // Unlike a root, these powers treat -0 and -inf as positive.
  const Tensor base = where(equal(x, -kInfinity), kInfinity, x + 0);
  const Tensor value = exponent == -0.5 ? inverse_root(base) : exponent > 0 ? base * root(base) : 1 / base / root(base);
  return with_gradient_of(value, compute(ScalarOp::Pow, {x, exponent}));
}

Tensor power(Tensor base, Tensor exponent, const Value& written_exponent) {
  if (is_float(base.dtype())) {
    const std::optional<Tensor> cheap =
        written_exponent.is_number() ? cheap_power(widened(base), number_of(written_exponent)) : std::nullopt;
    return cheap ? cast(*cheap, base.dtype()) : compute(ScalarOp::Pow, {base, exponent});
  }
  const std::optional<Integer> count = integer_of(written_exponent);
  if (!count) return integer_power(base, exponent);
  if (*count < 0) fail("{} cannot be raised to the negative power {}; use a float", to_string(base.type()), *count);
  return *count == 0 ? filled_like(base, 1) : raised(base, static_cast<uint64_t>(*count));
}

Tensor compared(BinaryOperator op, Tensor a, Tensor b) {
  switch (op) {
    case Equal: return equal(a, b);
    case NotEqual: return not_equal(a, b);
    case Less: return a < b;
    case LessEqual: return a <= b;
    case Greater: return a > b;
    default: return a >= b;
  }
}

/// Integers compare exactly, even where no dtype holds both sides.
Value comparison(Context& context, BinaryOperator op, const Value& left, const Value& right) {
  const DType common = common_dtype({left, right});
  const auto is_outside = [&](const Value& side) {
    return is_integer(common) && side.is<Integer>() && !fits(*side.as<Integer>(), common);
  };
  if (is_outside(left) || is_outside(right)) {
    const Value answer = *(is_outside(left) ? apply_plain(op, left, 0) : apply_plain(op, 0, right));
    const Shape shape = to_tensor(context, is_outside(left) ? right : left).shape();
    return filled(context.graph(), {DType::Bool, shape}, number_of(answer));
  }
  if (is_float(common) && is_integer(own_dtype(left)) && is_integer(own_dtype(right))) {
    const Tensor a = to_tensor(context, left);
    const Tensor b = to_tensor(context, right);
    common_shape({a, b});
    const bool first_is_signed = is_signed(a.dtype());
    const Value if_negative = *(first_is_signed ? apply_plain(op, -1, 0) : apply_plain(op, 0, -1));
    return where((first_is_signed ? a : b) < 0, number_of(if_negative),
                 compared(op, cast(a, DType::U64), cast(b, DType::U64)));
  }
  return elementwise(context, {left, right}, Working::Promoted, [&](Operands x) { return compared(op, x[0], x[1]); });
}

Tensor combined(BinaryOperator op, Tensor a, Tensor b) {
  const bool is_bool = a.dtype() == DType::Bool;
  switch (op) {
    case Add: return is_bool ? a | b : a + b;
    case Subtract: return a - b;
    case Multiply: return is_bool ? a & b : a * b;
    case Divide: return a / b;
    case FloorDivide: return floor_quotient(a, b);
    case Modulo: return floor_remainder(a, b);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return a << b;
    default: return a >> b;
  }
}

Working working_of(BinaryOperator op) {
  if (op == Divide) return Working::Float;
  return op == Add || op == Multiply || op == And || op == Or || op == Xor ? Working::Promoted : Working::Number;
}

}  // namespace

Value elementwise(Context& context, const std::vector<Value>& operands, Working working, const Formula& formula) {
  DType dtype = common_dtype(operands);
  if (working == Working::Number && dtype == DType::Bool) dtype = DType::I8;
  if (working >= Working::Float) dtype = float_dtype(dtype);
  if (std::ranges::all_of(operands, &Value::is_number)) return on_plain_numbers(operands, dtype, formula);

  std::vector<Tensor> tensors;
  std::vector<Tensor> as_written;
  for (const Value& operand : operands) {
    tensors.push_back(to_tensor(context, operand, dtype));
    if (!operand.is_number()) as_written.push_back(operand.is<Tensor>() ? *operand.as<Tensor>() : tensors.back());
  }
  common_shape(as_written);
  if (working != Working::WideFloat) return formula(tensors);
  std::ranges::transform(tensors, tensors.begin(), widened);
  return cast(formula(tensors), dtype);
}

Value arithmetic(Context& context, BinaryOperator op, const Value& left, const Value& right) {
  if (op >= Equal) return comparison(context, op, left, right);
  const DType common = common_dtype({left, right});
  if (op >= And && is_float(common)) {
    fail("{} needs integers or bool with a common dtype, but got {} and {}", symbol_of(op), to_string(left),
         to_string(right));
  }
  if (op == Subtract && common == DType::Bool) fail("bool tensors cannot be subtracted; use ^, or astype");
  return elementwise(context, {left, right}, working_of(op),
                     [&](Operands x) { return op == Power ? power(x[0], x[1], right) : combined(op, x[0], x[1]); });
}

std::string_view symbol_of(BinaryOperator op) {
  constexpr std::array kSymbols{"+", "-",  "*",  "/",  "//", "%", "**", "@", "&", "|",
                                "^", "<<", ">>", "==", "!=", "<", "<=", ">", ">="};
  return kSymbols[static_cast<size_t>(op)];
}

Tensor sign_bit(Tensor x) { return bitcast(widened(x), x.dtype() == DType::F64 ? DType::I64 : DType::I32) < 0; }

Tensor with_sign(Tensor x, Tensor sign) {
  const Tensor size = magnitude(x);
  return where(sign_bit(sign), -size, size);
}

Tensor sigmoid(Tensor x) {
  // exp(-x) would overflow while the result is still a subnormal number.
  const Tensor small = exponential(-magnitude(x));
  return with_gradient(where(x >= 0, 1, small) / (1 + small), {x},
                       [](Tensor y, Tensor g, int) { return g * (y * (1 - y)); });
}

}  // namespace tjit::library
