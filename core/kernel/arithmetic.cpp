#include "core/kernel/arithmetic.hpp"

#include <algorithm>
#include <cmath>

#include "core/kernel/inline_math.hpp"

namespace tjit::loop {
namespace {

using enum ScalarOp;

DType unsigned_of(DType dtype) { return bytes_of(dtype) == 8 ? DType::U64 : DType::U32; }

/// Whether the result is one of the operands, or has no more digits.
bool needs_no_rounding(ScalarOp op) {
  return op == Neg || op == Abs || op == Max || op == Min || op == Fmod || (op >= Floor && op <= Round) ||
         is_comparison(op);
}

}  // namespace

DType storage_of(DType dtype) {
  if (dtype == DType::Bool) return DType::U8;
  return dtype == DType::BF16 ? DType::U16 : dtype;
}

Reg Arithmetic::widen(Reg stored, DType dtype) {
  if (dtype != DType::BF16) return b_.cast(stored, carrier_of(storage_of(dtype)));
  return b_.bitcast(b_.map(Shl, {b_.cast(stored, DType::U32), b_.integer(DType::U32, 16)}), DType::F32);
}

Reg Arithmetic::narrow(Reg wide, DType dtype) {
  if (dtype == DType::BF16) wide = b_.map(Shr, {b_.bitcast(wide, DType::U32), b_.integer(DType::U32, 16)});
  return b_.cast(wide, storage_of(dtype));
}

Reg Arithmetic::wrap(Reg x, DType dtype) {
  if (bytes_of(dtype) >= 4) return x;
  if (is_unsigned(dtype)) return b_.map(And, {x, constant(Scalar::highest(dtype))});
  const Reg spare_bits = b_.integer(DType::I32, 32 - 8 * bytes_of(dtype));
  return b_.map(Shr, {wrapping(Shl, {x, spare_bits}), spare_bits});
}

Reg Arithmetic::round(Reg x, DType dtype) {
  if (dtype == DType::F16) return b_.cast(b_.cast(x, dtype), DType::F32);
  if (dtype != DType::BF16) return x;
  const auto word = [&](int64_t value) { return b_.integer(DType::U32, value); };
  if (target_.has_matrix_unit) return b_.bitcast(to_halves(b_.number(x, 0), x, dtype), DType::F32);
  const Reg bits = b_.bitcast(x, DType::U32);
  const Reg is_odd = b_.map(And, {b_.map(Shr, {bits, word(16)}), word(1)});
  const Reg nearest = b_.map(And, {b_.map(Add, {b_.map(Add, {bits, word(0x7fff)}), is_odd}), word(0xffff0000)});
  return b_.bitcast(b_.select(b_.map(Eq, {x, x}), nearest, word(0x7fc00000)), DType::F32);
}

Reg Arithmetic::fold(ScalarOp op, std::vector<Reg> values) {
  const DType dtype = b_.type(values[0]).dtype;
  for (size_t next = 0; next + 1 < values.size(); next += 2)
    values.push_back(apply(op, dtype, dtype, {values[next], values[next + 1]}));
  return values.back();
}

Reg Arithmetic::to_halves(Reg low, Reg high, DType dtype) {
  return b_.pure({.opcode = Opcode::ToHalves, .type = {DType::U32}, .operands = {low, high}, .constant = {dtype, 0}});
}

/// An f32 that rounds to a half float as the f64 itself would: truncated, with a last bit that records any loss.
Reg Arithmetic::round_to_odd(Reg x) {
  const Reg nearest = b_.cast(x, DType::F32);
  const Reg size = b_.map(Abs, {x});
  const Reg rounded_size = b_.map(Abs, {b_.cast(nearest, DType::F64)});
  const Reg one = b_.integer(DType::U32, 1);
  const Reg bits = b_.bitcast(nearest, DType::U32);
  const Reg if_up = b_.map(Or, {b_.map(Sub, {bits, one}), one});
  const Reg if_not_up = b_.select(b_.map(Lt, {rounded_size, size}), b_.map(Or, {bits, one}), bits);
  return b_.bitcast(b_.select(b_.map(Lt, {size, rounded_size}), if_up, if_not_up), DType::F32);
}

/// As an f64. The low bits of an integer that is too long for one leave a trace in the last bit that is kept.
Reg Arithmetic::sticky_f64(Reg x) {
  const DType dtype = b_.type(x).dtype;
  const Reg nearest = b_.cast(x, DType::F64);
  if (is_float(dtype) || bytes_of(dtype) < 8) return nearest;
  const Reg low_bits = b_.integer(dtype, 0x7ff);
  const Reg trace = b_.map(Add, {b_.map(And, {x, low_bits}), low_bits});
  const Reg shortened = b_.map(And, {b_.map(Or, {x, trace}), b_.integer(dtype, ~0x7ff)});
  const Reg fits = b_.map(Lt, {b_.map(Abs, {nearest}), b_.number(nearest, 0x1p53)});
  return b_.select(fits, nearest, b_.cast(shortened, DType::F64));
}

Reg Arithmetic::saturate(Reg x, DType dtype) {
  const Reg low = b_.number(x, Scalar::lowest(dtype).as_double());
  const Reg high = b_.number(x, Scalar::highest(dtype).as_double());
  const Reg fits = b_.map(And, {b_.map(Lt, {low, x}), b_.map(Lt, {x, high})});
  const Reg whole = b_.cast(b_.select(fits, x, b_.number(x, 0)), carrier_of(dtype));
  return b_.select(b_.map(Le, {high, x}), constant(Scalar::highest(dtype)),
                   b_.select(b_.map(Le, {x, low}), constant(Scalar::lowest(dtype)), whole));
}

Reg Arithmetic::cast(Reg x, DType from, DType to) {
  if (from == to) return x;
  if (to == DType::Bool) return b_.map(Ne, {x, b_.number(x, 0)});
  if (from == DType::Bool) return b_.select(x, constant(Scalar::from_int(to, 1)), constant({to, 0}));
  if (is_integer(to)) return is_float(from) ? saturate(x, to) : wrap(b_.cast(x, carrier_of(to)), to);
  // An integer that f32 must round is beyond f16, but not beyond bf16.
  const bool rounds_twice =
      is_half(to) && (from == DType::F64 || (to == DType::BF16 && is_integer(from) && bytes_of(from) >= 4));
  return round(rounds_twice ? round_to_odd(sticky_f64(x)) : b_.cast(x, carrier_of(to)), to);
}

/// Signed overflow is undefined in C, so the operation is done unsigned.
Reg Arithmetic::wrapping(ScalarOp op, std::vector<Reg> operands) {
  const DType dtype = b_.type(operands[0]).dtype;
  for (Reg& operand : operands) operand = b_.cast(operand, unsigned_of(dtype));
  return b_.cast(b_.map(op, operands), dtype);
}

Reg Arithmetic::on_bools(ScalarOp op, Reg a, Reg b) {
  const auto negated = [&](Reg x) { return b_.map(Xor, {x, b_.integer(DType::Bool, 1)}); };
  switch (op) {
    case Not: return negated(a);
    case Eq: return b_.map(Xor, {negated(a), b});
    case Ne: return b_.map(Xor, {a, b});
    case Lt: return b_.map(And, {negated(a), b});
    case Le: return b_.map(Or, {negated(a), b});
    default: return b_.map(op, {a, b});
  }
}

Reg Arithmetic::floor_divide(ScalarOp op, Reg a, Reg b) {
  const bool has_sign = is_signed(b_.type(a).dtype);
  const Reg zero = b_.number(a, 0);
  const Reg one = b_.number(a, 1);
  const Reg by_zero = b_.map(Eq, {b, zero});
  const Reg by_minus_one = has_sign ? b_.map(Eq, {b, b_.number(a, -1)}) : b_.integer(DType::Bool, 0);
  const Reg divisor = b_.select(b_.map(Or, {by_zero, by_minus_one}), one, b);
  const Reg quotient = b_.map(Div, {a, divisor});
  const Reg remainder = b_.map(Sub, {a, b_.map(Mul, {quotient, divisor})});
  const Reg overshot =
      has_sign ? b_.map(And, {b_.map(Ne, {remainder, zero}), b_.map(Lt, {b_.map(Xor, {remainder, divisor}), zero})})
               : b_.integer(DType::Bool, 0);
  if (op == FloorMod) return b_.select(overshot, wrapping(Add, {remainder, divisor}), remainder);
  const Reg floored = b_.select(overshot, wrapping(Sub, {quotient, one}), quotient);
  return b_.select(by_zero, zero, b_.select(by_minus_one, wrapping(Neg, {a}), floored));
}

Reg Arithmetic::shift(ScalarOp op, DType dtype, Reg x, Reg count) {
  const DType bits = unsigned_of(dtype);
  const Reg last_bit = b_.integer(bits, 8 * bytes_of(dtype) - 1);
  const Reg distance = b_.cast(b_.map(Min, {b_.cast(count, bits), last_bit}), carrier_of(dtype));
  const Reg shifted = op == Shl ? wrapping(Shl, {x, distance}) : b_.map(Shr, {x, distance});
  if (op == Shr && is_signed(dtype)) return shifted;
  return b_.select(b_.map(Le, {b_.cast(count, bits), last_bit}), shifted, b_.number(x, 0));
}

Reg Arithmetic::on_integers(ScalarOp op, DType dtype, Reg a, Reg b) {
  switch (op) {
    case Add:
    case Sub:
    case Mul: return wrap(wrapping(op, {a, b}), dtype);
    case Neg:
    case Not: return wrap(wrapping(op, {a}), dtype);
    case Abs: return is_signed(dtype) ? wrap(b_.map(Max, {a, wrapping(Neg, {a})}), dtype) : a;
    case FloorDiv:
    case FloorMod: return wrap(floor_divide(op, a, b), dtype);
    case Shl:
    case Shr: return wrap(shift(op, dtype, a, b), dtype);
    default: return b_.map(op, {a, b});
  }
}

Reg Arithmetic::on_floats(ScalarOp op, const std::vector<Reg>& operands) {
  const Reg a = operands.front();
  const Reg b = operands.back();
  if (op == Max && target_.has_matrix_unit && b_.type(a).dtype == DType::F32)
    return b_.pure({Opcode::MaxOrNan, {DType::F32}, operands});
  if (op == Max || op == Min) {
    // The plain operation gives its second operand if either is NaN.
    const auto is_number = [&](Reg x) {
      return !std::isnan(b_.constant_of(x).value_or(Scalar::from_double(DType::F64, NAN)).as_double());
    };
    if (is_number(a) || is_number(b)) return is_number(a) ? b_.map(op, {a, b}) : b_.map(op, {b, a});
    return b_.select(b_.map(Eq, {a, a}), b_.map(op, {a, b}), a);
  }
  if (op == Fma && !target_.has_fma) return b_.map(Add, {b_.map(Mul, {a, operands[1]}), b});
  if (target_.is_simt()) return b_.map(op, operands);
  if (const std::optional<Reg> result = inline_math(b_, target_, op, a)) return *result;
  return b_.map(op, operands);
}

Reg Arithmetic::add_pair_dot(Reg a, Reg b, Reg sum) {
  const int lanes = std::max({b_.type(a).lanes, b_.type(b).lanes, b_.type(sum).lanes});
  const int least = std::max(lanes, 4);  // There is no scalar form.
  const Reg result = b_.pure(
      {Opcode::AddPairDot, {DType::F32, least}, {b_.splat(a, least), b_.splat(b, least), b_.splat(sum, least)}});
  return lanes == 1 ? b_.extract(result, 0) : result;
}

Reg Arithmetic::apply(ScalarOp op, DType from, DType to, const std::vector<Reg>& operands) {
  const Reg a = operands.front();
  if (op == Select) return b_.select(a, operands[1], operands[2]);
  if (op == PairDot) return add_pair_dot(a, operands[1], constant({DType::F32, 0}));
  if (op == Cast) return cast(a, from, to);
  if (op == Bitcast) return widen(b_.bitcast(narrow(a, from), storage_of(to)), to);
  if (from == DType::Bool) return on_bools(op, a, operands.back());
  if (is_integer(from)) return on_integers(op, from, a, operands.back());
  const Reg result = on_floats(op, operands);
  return needs_no_rounding(op) ? result : round(result, to);
}

}  // namespace tjit::loop
