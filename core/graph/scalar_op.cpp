#include "core/graph/scalar_op.hpp"

#include <array>
#include <cmath>

#include "core/graph/math_functions.hpp"

namespace tjit {
namespace {

using enum ScalarOp;
using enum Domain;
using enum Rounding;

uint64_t wide(Scalar x) { return x.as_int(); }
bool is_less(Scalar a, Scalar b) { return is_signed(a.dtype) ? a.as_int() < b.as_int() : a.bits < b.bits; }
bool is_negative(Scalar x) { return is_signed(x.dtype) && x.as_int() < 0; }
bool shifts_out(Scalar count) { return wide(count) >= 8U * bytes_of(count.dtype); }

uint64_t floor_quotient(Scalar a, Scalar b) {
  if (b.bits == 0) return 0;
  if (!is_signed(a.dtype)) return a.bits / b.bits;
  if (b.as_int() == -1) return -wide(a);
  const bool inexact = a.as_int() % b.as_int() != 0;
  return a.as_int() / b.as_int() - (inexact && is_negative(a) != is_negative(b) ? 1 : 0);
}

uint64_t shift_right(Scalar a, Scalar b) {
  if (shifts_out(b)) return is_negative(a) ? ~uint64_t{0} : 0;
  return is_signed(a.dtype) ? a.as_int() >> b.bits : a.bits >> b.bits;
}

#define TJIT_FLOATS(expression) \
  []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return expression; }
#define TJIT_INTEGERS(expression) \
  []([[maybe_unused]] Scalar a, [[maybe_unused]] Scalar b) -> uint64_t { return expression; }

// clang-format off
constexpr auto kOps = std::to_array<ScalarOpInfo>({
    {Cast,     "cast",      1, Any,     Exact,       1,  nullptr, nullptr},
    {Bitcast,  "bitcast",   1, Number,  Exact,       0,  nullptr, nullptr},
    {Neg,      "neg",       1, Number,  Exact,       1,  TJIT_FLOATS(-a), TJIT_INTEGERS(-wide(a))},
    {Abs,      "fabs",      1, Number,  Exact,       1,  TJIT_FLOATS(std::abs(a)), TJIT_INTEGERS(is_negative(a) ? -wide(a) : a.bits)},
    {Not,      "not",       1, Bits,    Exact,       1,  nullptr, TJIT_INTEGERS(a.dtype == DType::Bool ? a.bits ^ 1U : ~a.bits)},
    {Floor,    "floor",     1, Float,   Exact,       1,  TJIT_FLOATS(std::floor(a)), nullptr},
    {Ceil,     "ceil",      1, Float,   Exact,       1,  TJIT_FLOATS(std::ceil(a)), nullptr},
    {Trunc,    "trunc",     1, Float,   Exact,       1,  TJIT_FLOATS(std::trunc(a)), nullptr},
    {Round,    "rint",      1, Float,   Exact,       1,  TJIT_FLOATS(std::nearbyint(a)), nullptr},
    {Sqrt,     "sqrt",      1, Float,   Exact,       10, TJIT_FLOATS(std::sqrt(a)), nullptr},
    {Rsqrt,    "rsqrt",     1, Float,   Approximate, 10, TJIT_FLOATS(1 / std::sqrt(a)), nullptr},
    {Add,      "add",       2, Number,  Exact,       1,  TJIT_FLOATS(a + b), TJIT_INTEGERS(a.bits + b.bits)},
    {Sub,      "sub",       2, Number,  Exact,       1,  TJIT_FLOATS(a - b), TJIT_INTEGERS(a.bits - b.bits)},
    {Mul,      "mul",       2, Number,  Exact,       1,  TJIT_FLOATS(a * b), TJIT_INTEGERS(a.bits * b.bits)},
    {Div,      "div",       2, Float,   Exact,       8,  TJIT_FLOATS(a / b), nullptr},
    {FloorDiv, "floor_div", 2, Integer, Exact,       40, nullptr, TJIT_INTEGERS(floor_quotient(a, b))},
    {FloorMod, "floor_mod", 2, Integer, Exact,       40, nullptr, TJIT_INTEGERS(b.bits == 0 ? 0 : a.bits - floor_quotient(a, b) * b.bits)},
    {Fmod,     "fmod",      2, Float,   Exact,       99, TJIT_FLOATS(std::fmod(a, b)), nullptr},
    {Pow,      "pow",       2, Float,   Approximate, 80, TJIT_FLOATS(std::pow(a, b)), nullptr},
    {Max,      "max",       2, Number,  Exact,       2,  TJIT_FLOATS(a > b || std::isnan(a) ? a : b), TJIT_INTEGERS(is_less(b, a) ? a.bits : b.bits)},
    {Min,      "min",       2, Number,  Exact,       2,  TJIT_FLOATS(a < b || std::isnan(a) ? a : b), TJIT_INTEGERS(is_less(a, b) ? a.bits : b.bits)},
    {And,      "and",       2, Bits,    Exact,       1,  nullptr, TJIT_INTEGERS(a.bits & b.bits)},
    {Or,       "or",        2, Bits,    Exact,       1,  nullptr, TJIT_INTEGERS(a.bits | b.bits)},
    {Xor,      "xor",       2, Bits,    Exact,       1,  nullptr, TJIT_INTEGERS(a.bits ^ b.bits)},
    {Shl,      "shl",       2, Integer, Exact,       1,  nullptr, TJIT_INTEGERS(shifts_out(b) ? 0 : a.bits << b.bits)},
    {Shr,      "shr",       2, Integer, Exact,       1,  nullptr, TJIT_INTEGERS(shift_right(a, b))},
    {Eq,       "eq",        2, Any,     Exact,       1,  TJIT_FLOATS(a == b), TJIT_INTEGERS(a.bits == b.bits)},
    {Ne,       "ne",        2, Any,     Exact,       1,  TJIT_FLOATS(a != b), TJIT_INTEGERS(a.bits != b.bits)},
    {Lt,       "lt",        2, Any,     Exact,       1,  TJIT_FLOATS(a < b), TJIT_INTEGERS(is_less(a, b))},
    {Le,       "le",        2, Any,     Exact,       1,  TJIT_FLOATS(a <= b), TJIT_INTEGERS(!is_less(b, a))},
    {Select,   "select",    3, Any,     Exact,       1,  nullptr, nullptr},
    {Fma,      "fma",       3, Float,   Exact,       1,  nullptr, nullptr},
    {PairDot,  "pair_dot",  2, Bits,    Approximate, 1,  nullptr, nullptr},
});
// clang-format on

#undef TJIT_FLOATS
#undef TJIT_INTEGERS

constexpr bool is_in_enum_order() {
  for (size_t row = 0; row < kOps.size(); ++row) {
    if (static_cast<size_t>(kOps[row].op) != row) return false;
  }
  return kOps.size() == static_cast<size_t>(kFirstMathOp);
}
static_assert(is_in_enum_order());

double multiply_add(DType dtype, double a, double b, double c) {
  if (dtype == DType::F64) return std::fma(a, b, c);
  return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}

double pair_dot(uint64_t a, uint64_t b) {
  const auto half = [](uint64_t pair, unsigned shift) {
    return Scalar{DType::BF16, pair >> shift & 0xffffU}.as_double();
  };
  return half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);
}

}  // namespace

const ScalarOpInfo& info(ScalarOp op) { return op < kFirstMathOp ? kOps[static_cast<size_t>(op)] : math_info(op); }

Scalar evaluate(ScalarOp op, DType result, std::span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands.back();
  switch (op) {
    case Cast: return a.cast(result);
    case Bitcast: return {result, a.bits};
    case Select: return a.bits != 0 ? operands[1] : b;
    case Fma:
      return Scalar::from_double(result, multiply_add(result, a.as_double(), operands[1].as_double(), b.as_double()));
    case PairDot: return Scalar::from_double(result, pair_dot(a.bits, b.bits));
    default: break;
  }
  // A double has over twice the digits of the narrower floats, so basic arithmetic rounds as if only once.
  if (is_float(a.dtype)) return Scalar::from_double(result, info(op).on_floats(a.as_double(), b.as_double()));
  return Scalar::from_uint(result, info(op).on_integers(a, b));
}

}  // namespace tjit
