#include "core/graph/math_functions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/graph/formula.hpp"

namespace tjit {
namespace {

using enum ScalarOp;
using namespace std::numbers;

/// Another row's function, by its name in C.
Tensor call(std::string_view c_name, Tensor x) {
  return compute(op_of(*std::ranges::find(math_functions(), c_name, &MathFunction::c_name)), {x});
}

#define TJIT_VALUE(expression) [](double a, [[maybe_unused]] double b) { return expression; }
#define TJIT_COTANGENT(expression)                                                              \
  []([[maybe_unused]] Tensor a, [[maybe_unused]] Tensor b, [[maybe_unused]] Tensor y, Tensor g, \
     [[maybe_unused]] bool first) { return expression; }

// The first rows are those that ScalarOp names, in its order. A new one goes at the end.
// clang-format off
constexpr auto kFunctions = std::to_array<MathFunction>({
    {"exp(x)", "Power of e", "exp", 14,
     TJIT_VALUE(std::exp(a)), TJIT_COTANGENT(g * y)},
    {"expm1(x)", "`exp(x) - 1`, accurate near 0", "expm1", 40,
     TJIT_VALUE(std::expm1(a)), TJIT_COTANGENT(g * exponential(a))},
    {"log(x)", "Natural logarithm", "log", 22,
     TJIT_VALUE(std::log(a)), TJIT_COTANGENT(g / a)},
    {"log1p(x)", "`log(1 + x)`, accurate near 0", "log1p", 40,
     TJIT_VALUE(std::log1p(a)), TJIT_COTANGENT(g / (a + 1))},
    {"sin(x)", "Sine", "sin", 40,
     TJIT_VALUE(std::sin(a)), TJIT_COTANGENT(g * compute(Cos, {a}))},
    {"cos(x)", "Cosine", "cos", 40,
     TJIT_VALUE(std::cos(a)), TJIT_COTANGENT(-g * compute(Sin, {a}))},
    {"tan(x)", "Tangent", "tan", 50,
     TJIT_VALUE(std::tan(a)), TJIT_COTANGENT(g * (1 + y * y))},
    {"tanh(x)", "Hyperbolic tangent", "tanh", 30,
     TJIT_VALUE(std::tanh(a)), TJIT_COTANGENT(g * (1 - y * y))},
    {"erf(x)", "The error function", "erf", 26,
     TJIT_VALUE(std::erf(a)), TJIT_COTANGENT(g * (2 * inv_sqrtpi * exponential(-(a * a))))},
    {"exp2(x)", "Power of 2", "exp2", 30,
     TJIT_VALUE(std::exp2(a)), TJIT_COTANGENT(g * y * ln2)},
    {"log2(x)", "Logarithm to base 2", "log2", 40,
     TJIT_VALUE(std::log2(a)), TJIT_COTANGENT(g / a * log2e)},
    {"log10(x)", "Logarithm to base 10", "log10", 40,
     TJIT_VALUE(std::log10(a)), TJIT_COTANGENT(g / a * log10e)},
    {"arcsin(x)", "Inverse sine", "asin", 50,
     TJIT_VALUE(std::asin(a)), TJIT_COTANGENT(g * inverse_root((1 - a) * (1 + a)))},
    {"arccos(x)", "Inverse cosine", "acos", 50,
     TJIT_VALUE(std::acos(a)), TJIT_COTANGENT(-g * inverse_root((1 - a) * (1 + a)))},
    {"arctan(x)", "Inverse tangent", "atan", 50,
     TJIT_VALUE(std::atan(a)), TJIT_COTANGENT(g / (1 + a * a))},
    {"arctan2(x1, x2)", "The angle of the point (`x2`, `x1`)", "atan2", 60,
     TJIT_VALUE(std::atan2(a, b)), TJIT_COTANGENT(g * (first ? b : -a) / (a * a + b * b))},
    {"sinh(x)", "Hyperbolic sine", "sinh", 50,
     TJIT_VALUE(std::sinh(a)), TJIT_COTANGENT(g * call("cosh", a))},
    {"cosh(x)", "Hyperbolic cosine", "cosh", 50,
     TJIT_VALUE(std::cosh(a)), TJIT_COTANGENT(g * call("sinh", a))},
    {"arcsinh(x)", "Inverse hyperbolic sine", "asinh", 60,
     TJIT_VALUE(std::asinh(a)), TJIT_COTANGENT(g * inverse_root(1 + a * a))},
    {"arccosh(x)", "Inverse hyperbolic cosine", "acosh", 60,
     TJIT_VALUE(std::acosh(a)), TJIT_COTANGENT(g * inverse_root(a - 1) * inverse_root(a + 1))},
    {"arctanh(x)", "Inverse hyperbolic tangent", "atanh", 60,
     TJIT_VALUE(std::atanh(a)), TJIT_COTANGENT(g / ((1 - a) * (1 + a)))},
});
// clang-format on

#undef TJIT_VALUE
#undef TJIT_COTANGENT

constexpr ScalarOp op_at(size_t row) { return static_cast<ScalarOp>(static_cast<size_t>(kFirstMathOp) + row); }
constexpr size_t row_of(ScalarOp op) { return static_cast<size_t>(op) - static_cast<size_t>(kFirstMathOp); }
static_assert(kFunctions[row_of(Erf)].c_name == "erf");

constexpr auto kInfos = [] {
  std::array<ScalarOpInfo, kFunctions.size()> infos{};
  for (size_t row = 0; row < infos.size(); ++row) {
    const MathFunction& function = kFunctions[row];
    const int arity = function.signature.find(',') == std::string_view::npos ? 1 : 2;
    infos[row] = {.op = op_at(row),
                  .name = function.c_name,
                  .arity = arity,
                  .domain = Domain::Float,
                  .rounding = Rounding::Approximate,
                  .cost = function.cost,
                  .on_floats = function.value};
  }
  return infos;
}();

}  // namespace

std::span<const MathFunction> math_functions() { return kFunctions; }

ScalarOp op_of(const MathFunction& function) { return op_at(&function - kFunctions.data()); }

const MathFunction& math_function(ScalarOp op) { return kFunctions[row_of(op)]; }

const ScalarOpInfo& math_info(ScalarOp op) { return kInfos[row_of(op)]; }

}  // namespace tjit
