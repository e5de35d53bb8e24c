// What the list of cases cannot hold to account: TF32, rows of attention that are not ordinary numbers, and products
// that are large enough for cuBLASLt.

#include <fmt/format.h>

#include <algorithm>

#include "core/reference/reference.hpp"
#include "tests/catch.hpp"
#include "tests/gpu/run_graph.hpp"

namespace tjit {
namespace {

constexpr std::string_view kValues = R"toml(
[inputs]
q = { init = "normal([2, 100, 32], seed=1)" }
k = { init = "normal([2, 140, 32], seed=2)" }
v = { init = "normal([2, 140, 24], seed=3)" }
image = { init = "normal([2, 8, 9, 10], seed=4)" }
filters = { init = "normal([16, 8, 3, 3], seed=5)" }
row = { init = "arange(100)[:, None]" }
[functions]
"wide(x)" = "astype(x, f64)"
"nan_to_zero(p)" = "where(isnan(p), 0, p)"
"spoiled(s)" = "where(row == 3, -inf, where((row == 5) & (arange(140) == 130), inf, s))"
)toml";

/// The largest difference between the expression and its twin in f64, where NaN equals NaN and nothing else.
double error_of(const std::string& expression, bool allows_tf32 = false) {
  const std::string graph = fmt::format(R"toml({}"f(q, k, v, image, filters)" = "{}"
[nodes]
got = "f(q, k, v, image, filters)"
wanted = "f(wide(q), wide(k), wide(v), wide(image), wide(filters))"
[outputs]
error = "max(where(isnan(got) & isnan(wanted), 0, abs(got - wanted)))"
)toml",
                                        kValues, expression);
  return run_graph(graph, {.generate = {.allow_tf32 = allows_tf32}}).at("error").at(0).as_double();
}

TEST_CASE("attention keeps the meaning of empty rows, infinities and huge scores") {
  const std::string expression =
      GENERATE("softmax(spoiled(q @ k.mT)) @ v", "nan_to_zero(softmax(spoiled(q @ k.mT))) @ v",
               "attention(q, k, v, mask=row % 3 > 0)", "attention(q, k, v, mask=arange(140) > row + 70)",
               "softmax(floor(q) @ floor(k).mT * 2.0 ** 60) @ v",
               "softmax(where(tril(ones([100, 140], dtype=bool), -70), q @ k.mT, -inf)) @ v");
  CAPTURE(expression);
  CHECK(error_of(expression) < 2e-5);
}

TEST_CASE("generated products use TF32 when it is allowed, and only then") {
  const std::string expression =
      GENERATE("q @ k.mT", "k.mT @ v", "conv(image, filters, padding=1)", "attention(q, k, v) * 8");
  CAPTURE(expression);
  CHECK(error_of(expression) < 5e-5);
  const double with_tf32 = error_of(expression, true);
  CHECK(with_tf32 > 5e-4);
  CHECK(with_tf32 < 5e-2);
}

TEST_CASE("large products, and what cuBLASLt does after them, are exact on small whole numbers") {
  const auto [dtype, expression] = GENERATE(table<std::string, std::string>({
      {"f32", "relu(a @ b + b[0])"},
      {"f32", "b[1:, 1:].T @ a[:, 1:].T"},
      {"f64", "a.reshape(2, 208, 400) @ stack([b, -b])"},
      {"f16", "b[1] + a.reshape(4, 104, 400) @ b"},
      {"bf16", "einsum('ik,kj->ji', a[::-1], b)"},
  }));
  const std::string graph = fmt::format(R"toml(
[inputs]
a = {{ init = "astype(floor(uniform([416, 400], seed=1) * 3 - 1), {0})" }}
b = {{ init = "astype(floor(uniform([400, 408], seed=2) * 3 - 1), {0})" }}
[outputs]
y = "abs({1})"
)toml",
                                        dtype, expression);
  const Scratch scratch;
  const Program program = load_graph(scratch.write("graph.toml", graph), {}).program;
  const HostTensor wanted = Interpreter(program).run(program.routines[0], 1)[0];
  const HostTensor got = run_graph(graph, {.generate = {.allow_tf32 = true}}).at("y");
  CAPTURE(dtype, expression);
  CHECK(std::equal(got.data(), got.data() + got.type().bytes(), wanted.data()));
}

}  // namespace
}  // namespace tjit
