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

TEST_CASE_METHOD(User, "many equal updates to one place do not drift, whatever the size of the destination") {
  write("g.toml", R"~(
[inputs]
places = { init = "zeros([3000000], dtype=i32)" }
[functions]
"error(shape, count)" = "abs(max(scatter_add(zeros(shape), places[:count], 0.1)) / count * 10 - 1)"
[outputs]
errors = """stack([error([10], 3000000), error([2000000], 3000000), error([2000000], 100000),
                   error([50000, 16], 100000), error([5000, 64], 20000)])"""
)~");
  succeeds("tjit run g.toml --backend omp --out out");
  for (const double error : values_in("out/errors.npy")) CHECK(error < 3e-6);
}

TEST_CASE_METHOD(User,
                 "a convolution by Winograd's algorithm is accurate, and not finite just where the direct one is") {
  const auto [side, padding] = GENERATE(table<int, int>({{23, 1}, {17, 0}}));
  write("g.toml", fmt::format(R"~(
[inputs]
x = {{ init = "normal([3, 72, {0}, {0}], seed=1) + 1" }}
luck = {{ init = "uniform([3, 72, {0}, {0}], seed=2)" }}
[weights]
w = {{ init = "normal([88, 72, 3, 3], seed=3)" }}
[nodes]
spoilt = "where(luck < 1e-4, inf, where(luck < 2e-4, nan, x))"
quick = "conv(spoilt, w, padding={1})"
exact = "conv(astype(spoilt, f64), astype(w, f64), padding={1})"
[outputs]
error = "max(where(isfinite(exact), abs(quick - exact) / conv(abs(astype(x, f64)), abs(w), padding={1}), 0))"
spoilt_share = "mean(~isfinite(exact))"
mismatches = "sum(~isfinite(exact) & (quick != exact) & ~(isnan(quick) & isnan(exact)))"
)~",
                              side, padding));
  succeeds("tjit run g.toml --backend omp --out out");
  CHECK(values_in("out/error.npy")[0] < 1e-5);
  CHECK(values_in("out/spoilt_share.npy")[0] > 0.02);
  CHECK(values_in("out/mismatches.npy")[0] == 0);
}

}  // namespace
}  // namespace tjit
