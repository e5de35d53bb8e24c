// Where tensor cores multiply f32 in parts, the results must be those of f32.

#include <fmt/format.h>

#include "core/pipeline/execute.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"
#include "tests/small_gpu.hpp"

namespace tjit {
namespace {

/// The largest error of `left @ right`, as a share of the sum of its terms' sizes.
double error_of(std::string_view left, std::string_view right, int terms) {
  const Scratch scratch;
  const std::string graph = fmt::format(R"toml(
[inputs]
a = {{ init = "normal([64, {0}], seed=1)" }}
b = {{ init = "normal([{0}, 64], seed=2)" }}
x = {{ init = "{1}" }}
y = {{ init = "{2}" }}
[nodes]
got = "x @ y"
wanted = "astype(x, f64) @ astype(y, f64)"
size = "abs(astype(x, f64)) @ abs(astype(y, f64))"
is_same = "(isnan(got) & isnan(wanted)) | (got == wanted)"
[outputs]
error = "max(where(is_same, 0, abs(got - wanted) / size))"
)toml",
                                        terms, left, right);
  SmallGpu backend;
  const Program program = load_graph(scratch.write("graph.toml", graph), {}).program;
  return execute(program, backend, {.architecture = "small"}).at("error").at(0).as_double();
}

TEST_CASE("an f32 product is as accurate for tiny, huge and equal terms as for others") {
  const auto [left, right] = GENERATE(table<std::string, std::string>({
      {"a", "b"},
      {"abs(a)", "abs(b)"},
      {"a[:, :1] + 0 * a", "b[:1] + 0 * b"},
      {"a * 2.0 ** -140", "b * 2.0 ** 100"},
      {"a * 2.0 ** 120", "b * 2.0 ** -120"},
      {"a * 2.0 ** 40", "b * 2.0 ** 39"},
      {"where(a > 3, inf, a)", "where(b > 3.3, nan, trunc(b))"},
  }));
  CAPTURE(left, right);
  CHECK(error_of(left, right, 256) < 5e-6);
}

TEST_CASE("an f32 product keeps every bit of its operands") {
  CHECK(error_of("a", "eye(64)[::-1] + 0 * b", 64) == 0);
  CHECK(error_of("eye(64)[::-1] + 0 * a", "b", 64) == 0);
}

}  // namespace
}  // namespace tjit
