#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/backend.hpp"
#include "tests/app/user.hpp"

namespace tjit {
namespace {

struct MathFunction {
  std::string name;
  double (*exact)(double);
};

/// The distance from the exact value, in units of the last place of an f32 of that size.
double ulps(double actual, double exact) {
  if (std::isnan(actual) || std::isnan(exact)) return std::isnan(actual) == std::isnan(exact) ? 0 : INFINITY;
  if (std::isinf(actual) && actual == static_cast<float>(exact)) return 0;
  using Limits = std::numeric_limits<float>;
  const int exponent = std::clamp(std::ilogb(exact), Limits::min_exponent - 1, Limits::max_exponent - 1);
  return std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
}

TEST_CASE_METHOD(User, "the inline f32 functions are within 4 ulp in every binade, on every instruction set") {
  const std::vector<MathFunction> functions{
      {"exp", [](double x) { return std::exp(x); }},
      {"log", [](double x) { return std::log(x); }},
      {"tanh", [](double x) { return std::tanh(x); }},
      {"erf", [](double x) { return std::erf(x); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
  };
  std::string graph = R"~(
[inputs]
patterns = { init = "bitcast(astype(arange(0, 2 ** 32, 16381), u32), f32)" }
[outputs]
x = "concatenate([patterns, array([-0.0, inf, -inf])])"
)~";
  for (const MathFunction& function : functions) graph += fmt::format("{0} = '{0}(x)'\n", function.name);
  write("g.toml", graph);
  const std::string architecture = GENERATE(from_range(make_sync_backend()->open(0)->properties().architectures));
  succeeds("tjit run g.toml --backend sync --out out --arch " + architecture);

  const std::vector<double> arguments = values_in("out/x.npy");
  for (const MathFunction& function : functions) {
    std::vector<double> errors = values_in("out/" + function.name + ".npy");
    std::ranges::transform(errors, arguments, errors.begin(),
                           [&](double actual, double x) { return ulps(actual, function.exact(x)); });
    const auto worst = std::ranges::max_element(errors);
    CAPTURE(architecture, function.name, arguments[worst - errors.begin()]);
    CHECK(*worst <= 4);
  }
}

}  // namespace
}  // namespace tjit
