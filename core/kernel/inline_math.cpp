#include "core/kernel/inline_math.hpp"

#include <cmath>
#include <initializer_list>
#include <numbers>

namespace tjit::loop {
namespace {

using enum ScalarOp;

/// The polynomials are minimax fits of the relative error, with each coefficient rounded before the next was fitted.
class F32Math {
 public:
  F32Math(Builder& builder, const Target& target) : b_(builder), has_avx512_(target.vector_bytes == 64) {}

  /// 2^n * e^r, with r at most ln(2) / 2.
  Reg exp(Reg x) {
    x = b_.map(Min, {real(89), b_.map(Max, {real(-104), x})});
    const Reg shifted = fma(x, real(std::numbers::log2e), real(kRounder));
    const Reg n = b_.map(Sub, {shifted, real(kRounder)});
    const Reg r = fma(n, real(-kLn2Low), fma(n, real(-kLn2High), x));
    const Reg near_one = polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.0416682772, 0.00836868677, 0.00138198247});
    if (has_avx512_) return b_.pure({Opcode::Scale, b_.type(n), {near_one, n}});
    // In two factors, as 2^n itself may be out of range. The rounder's own bits are shifted out.
    const Reg whole = b_.map(Add, {bits(shifted), word(int64_t{2} * kBias)});
    const Reg half = b_.map(Shr, {whole, word(1)});
    const auto power = [&](Reg biased) { return from_bits(b_.map(Shl, {biased, word(kFractionBits)})); };
    return b_.map(Mul, {b_.map(Mul, {near_one, power(half)}), power(b_.map(Sub, {whole, half}))});
  }

  /// n * ln(2) + log(1 + r), with r at most a third.
  Reg log(Reg x) {
    const Reg is_subnormal = b_.map(Lt, {x, real(0x1p-126)});
    const Reg normal = bits(b_.select(is_subnormal, b_.map(Mul, {x, real(0x1p23)}), x));
    const Reg binade = b_.map(And, {b_.map(Sub, {normal, word(0x3f2aaaab)}), word(0xff800000)});
    const Reg r = b_.map(Sub, {from_bits(b_.map(Sub, {normal, binade})), real(1)});
    const Reg n = fma(b_.cast(b_.cast(binade, DType::I32), DType::F32), real(0x1p-23),
                      b_.select(is_subnormal, real(-23), real(0)));
    const Reg tail = polynomial(
        r, {-0.499999374, 0.333332002, -0.250077486, 0.200110734, -0.164170295, 0.139971346, -0.153835982, 0.14020583});
    const Reg result = fma(n, real(std::numbers::ln2), fma(tail, b_.map(Mul, {r, r}), r));
    const Reg unless_positive = b_.select(b_.map(Eq, {x, real(0)}), real(-INFINITY), real(NAN));
    return b_.select(b_.map(Lt, {real(0), x}), b_.select(b_.map(Lt, {x, real(INFINITY)}), result, x), unless_positive);
  }

  Reg tanh(Reg x) {
    const Reg size = b_.map(Abs, {x});
    const Reg square = b_.map(Mul, {x, x});
    const Reg tail = polynomial(square, {-0.333332837, 0.133314848, -0.053742975, 0.0206488986, -0.00571515551});
    const Reg small = fma(b_.map(Mul, {tail, square}), size, size);
    const Reg large =
        b_.map(Sub, {real(1), b_.map(Div, {real(2), b_.map(Add, {exp(b_.map(Add, {size, size})), real(1)})})});
    return with_sign_of(x, b_.select(b_.map(Lt, {size, real(0.625)}), small, large));
  }

  /// From 1 on, the eighth root of 1 - erf is close to a polynomial, which saves an exponential.
  Reg erf(Reg x) {
    const Reg size = b_.map(Min, {real(4), b_.map(Abs, {x})});
    const Reg tail = polynomial(b_.map(Mul, {size, size}),
                                {0.128379121, -0.37612325, 0.112801753, -0.0267112274, 0.00491748378, -0.000563121634});
    const Reg eighth_root = polynomial(
        b_.map(Sub, {size, real(1)}),
        {0.793580174, -0.26177913, -0.0404494852, 0.0186553709, 0.00278852438, -0.00154778454, 0.000144685153});
    const Reg fourth_root = b_.map(Mul, {eighth_root, eighth_root});
    const Reg root = b_.map(Mul, {fourth_root, fourth_root});
    const Reg large = fma(b_.map(Neg, {root}), root, real(1));
    return with_sign_of(x, b_.select(b_.map(Lt, {size, real(1)}), fma(tail, size, size), large));
  }

  /// One Newton step, which gives NaN just where the estimate is already exact: at zero and at infinity.
  Reg rsqrt(Reg x) {
    const Reg estimate = b_.pure({Opcode::RsqrtEstimate, b_.type(x), {x}});
    const Reg error = fma(b_.map(Neg, {b_.map(Mul, {x, estimate})}), estimate, real(1));
    return b_.select(b_.map(Eq, {error, error}), fma(b_.map(Mul, {estimate, real(0.5)}), error, estimate), estimate);
  }

 private:
  static constexpr int kFractionBits = 23;
  static constexpr int kBias = 127;
  /// Adding this rounds to an integer, and leaves that in the low bits.
  static constexpr double kRounder = 0x1.8p23;
  static constexpr double kLn2High = 0x1.62e4p-1;
  static constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

  Reg real(double value) { return b_.constant(Scalar::from_double(DType::F32, value)); }
  Reg word(int64_t value) { return b_.integer(DType::U32, value); }
  Reg bits(Reg x) { return b_.bitcast(x, DType::U32); }
  Reg from_bits(Reg x) { return b_.bitcast(x, DType::F32); }
  Reg fma(Reg a, Reg b, Reg c) { return b_.map(Fma, {a, b, c}); }
  Reg with_sign_of(Reg x, Reg size) {
    return from_bits(b_.map(Or, {bits(size), b_.map(And, {bits(x), word(0x80000000)})}));
  }

  /// The constant term comes first.
  Reg polynomial(Reg x, std::initializer_list<double> coefficients) {
    Reg sum = kNone;
    for (auto coefficient = std::rbegin(coefficients); coefficient != std::rend(coefficients); ++coefficient) {
      sum = sum == kNone ? real(*coefficient) : fma(sum, x, real(*coefficient));
    }
    return sum;
  }

  Builder& b_;
  bool has_avx512_;
};

}  // namespace

std::optional<Reg> inline_math(Builder& builder, const Target& target, ScalarOp op, Reg x) {
  const bool is_f32 = builder.type(x).dtype == DType::F32;
  F32Math math(builder, target);
  if (op == Rsqrt) {
    return is_f32 && target.vector_bytes == 64 ? math.rsqrt(x)
                                               : builder.map(Div, {builder.number(x, 1), builder.map(Sqrt, {x})});
  }
  if (!is_f32 || !target.has_fma) return std::nullopt;
  switch (op) {
    case Exp: return math.exp(x);
    case Log: return math.log(x);
    case Tanh: return math.tanh(x);
    case Erf: return math.erf(x);
    default: return std::nullopt;
  }
}

}  // namespace tjit::loop
