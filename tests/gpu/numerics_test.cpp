// What tjit promises of arithmetic that is NVIDIA's. The stand-in has the host's, so only a card can break these.

#include "core/support/text.hpp"
#include "tests/catch.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/gpu/run_graph.hpp"

namespace tjit {
namespace {

/// Evenly spaced bit patterns, which cover every binade, subnormals and NaN.
std::string every_kind_of_f32() {
  return fmt::format("[inputs]\nx = {{ init = 'bitcast(astype(arange(0, 2 ** 32, {}), u32), f32)' }}\n",
                     Bench().is_standin() ? 4'194'301 : 251);
}

void check_all_at_most(const Results& results, double most) {
  REQUIRE_FALSE(results.empty());
  for (const auto& [name, value] : results) {
    CAPTURE(name);
    CHECK(value.at(0).as_double() <= most);
  }
}

TEST_CASE("the f32 functions are within 4 ulp of the f64 ones") {
  std::string graph = every_kind_of_f32() + R"~(
[functions."worst(y, exact)"]
last_place = "exp2(clip(floor(log2(abs(exact))), -126, 127) - 23)"
return = "max(where((y == astype(exact, f32)) | (isnan(y) & isnan(exact)), 0, abs(y - exact) / last_place))"
[outputs]
)~";
  for (const std::string& name :
       parts_of("rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh "
                "arccosh arctanh erf sigmoid",
                ' ')) {
    graph += fmt::format("{0} = 'worst({0}(x), {0}(astype(x, f64)))'\n", name);
  }
  check_all_at_most(run_graph(graph, {.generate = {.modules = 8}}), 4);
}

TEST_CASE("f32 arithmetic rounds correctly, keeps subnormals, and fuses nothing unasked") {
  check_all_at_most(run_graph(every_kind_of_f32() + R"~(
[functions]
"wrong(y, exact)" = "sum((y != astype(exact, f32)) & ~(isnan(y) & isnan(exact)))"
[nodes]
z = "roll(x, 3)"
product = "x * z"
wide = "astype(x, f64)"
[outputs]
quotients = "wrong(x / z, wide / z)"
roots = "wrong(sqrt(x), sqrt(wide))"
products = "wrong(product, wide * z)"
sums = "wrong(product + x, product + wide)"
)~"),
                    0);
}

TEST_CASE("a long f32 product errs by at most 1e-5 of its terms' magnitudes, and repeats bit for bit") {
  // Equal terms round the same way time after time. With many results, cuBLASLt has no reason to split the sums.
  const std::string terms = GENERATE("uniform(shape, seed)", "full(shape, 0.1 * seed + 0.2)");
  const int inner = GENERATE(1024, 4096, 32768);
  const int side = GENERATE(64, 2048);
  if (Bench().is_standin() && side * inner != 64 * 4096) return;
  const std::string graph = fmt::format(R"~(
[functions]
"terms(shape, seed)" = "{0}"
[inputs]
a = {{ init = "terms([{1}, {2}], 1)" }}
b = {{ init = "terms([{2}, {1}], 2)" }}
[outputs]
c = "a @ b"
error = "max(abs(c / (astype(a, f64) @ astype(b, f64)) - 1))"
)~",
                                        terms, side, inner);
  const Results results = run_graph(graph);
  CAPTURE(terms, inner, side);
  CHECK(results.at("error").at(0).as_double() <= 1e-5);
  const HostTensor& first = results.at("c");
  CHECK(std::equal(first.data(), first.data() + first.type().bytes(), run_graph(graph).at("c").data()));
}

}  // namespace
}  // namespace tjit
