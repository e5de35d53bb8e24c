#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/tensor/scalar.hpp"

namespace tjit {

/// The operations on single elements. Operands share one dtype, except for Select's condition.
enum class ScalarOp : uint8_t {
  // clang-format off
  Cast, Bitcast, Neg, Abs, Not, Floor, Ceil, Trunc, Round, Sqrt, Rsqrt,
  Add, Sub, Mul, Div, FloorDiv, FloorMod, Fmod, Pow, Max, Min, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le,
  Select, Fma,
  PairDot,  ///< The f32 dot product of two pairs of bf16, each in a u32. Only the scheduler makes it.

  // From here on, each is a row of `math_functions()`. Only the rows that other code looks for need a name.
  Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Tanh, Erf,
  // clang-format on
};

constexpr ScalarOp kFirstMathOp = ScalarOp::Exp;

/// The dtypes that an operation takes.
enum class Domain : uint8_t { Any, Number, Float, Integer, Bits };

/// How results compare across backends.
enum class Rounding : uint8_t {
  Exact,        ///< Correctly rounded, so the same everywhere, and safe to fold.
  Approximate,  ///< From a math library, within a few ulp.
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;  ///< For a math function, its name in C.
  int arity;
  Domain domain;
  Rounding rounding;
  int cost;  ///< Roughly, in vector instructions.
  /// The result for float operands, or null where `evaluate` treats the operation apart.
  double (*on_floats)(double, double);
  /// The result for integer and bool operands, before it wraps.
  uint64_t (*on_integers)(Scalar, Scalar);
};

const ScalarOpInfo& info(ScalarOp op);
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Eq && op <= ScalarOp::Le; }

/// The meaning of every operation. Max and Min pass NaN on. Integers wrap; FloorDiv and FloorMod are Python's, and give
/// 0 for a divisor of 0. A shift by a count outside the type's width shifts everything out. Not is logical on bool.
Scalar evaluate(ScalarOp op, DType result, std::span<const Scalar> operands);

}  // namespace tjit
