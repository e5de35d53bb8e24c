#include <fmt/format.h>

#include <algorithm>

#include "core/tensor/inspect.hpp"
#include "tests/catch.hpp"
#include "tests/library/cases.hpp"

namespace tjit {
namespace {

/// Follows a function `f(x)`. `loss` weighs its elements unequally, and `nudged` is `p` with one element moved.
constexpr std::string_view kAroundF = R"toml(
"point()" = "array([[0.21, 0.83, 0.47], [0.62, 0.14, 0.76]], dtype=f64)"
"points()" = "stack([point(), point()[::-1] * 0.9, 1 - point()])"
"mix(y)" = "sum(sin(y + arange(y.size).reshape(y.shape)))"
"loss(x)" = "mix(f(x))"
"gradient(x)" = "grad(loss(x), x)"
"gradient_loss(x)" = "mix(gradient(x) / 16)"
"nudged(k, by)" = "point() + by * one_hot(k, 6, dtype=f64).reshape(2, 3)"
"difference(k)" = "(loss(nudged(k, 1e-6)) - loss(nudged(k, -1e-6))) / 2e-6"
"second_difference(k)" = "(gradient_loss(nudged(k, 1e-7)) - gradient_loss(nudged(k, -1e-7))) / 2e-7"
"second_gradient(x)" = "grad(gradient_loss(x), x)"
"batch_gradient(xs)" = "grad(sum(vmap(loss, xs)), xs)"
"each(g, xs)" = "stack(map(g, list(xs)))"
[outputs]
)toml";

void check_for_every_function(std::string_view actual, std::string_view expected, double tolerance) {
  for (const std::string& function : case_lines("differentiable.txt")) {
    INFO(function);
    const std::vector<HostTensor> values = run_case(
        fmt::format("\"f(x)\" = \"{}\"{}actual = \"{}\"\nexpected = \"{}\"\n", function, kAroundF, actual, expected));
    CHECK(summary_of(values[0]).find("nan") == std::string::npos);
    CHECK(difference_between(values[0], values[1], {tolerance, tolerance}).value_or("none") == "none");
  }
}

TEST_CASE("gradients agree with finite differences") {
  check_for_every_function("gradient(point()).ravel()", "each(difference, range(6))", 1e-6);
}

TEST_CASE("gradients of gradients agree with finite differences") {
  check_for_every_function("second_gradient(point()).ravel()", "each(second_difference, range(6))", 1e-5);
}

TEST_CASE("vmap agrees with a loop") { check_for_every_function("vmap(f, points())", "each(f, points())", 1e-12); }

TEST_CASE("grad works inside and outside vmap") {
  check_for_every_function("stack([vmap(gradient, points()), batch_gradient(points())])",
                           "stack([each(gradient, points())] * 2)", 1e-9);
}

/// The nodes of a primitive that some outputs need.
template <class Primitive>
std::vector<Node> needed(std::string_view outputs) {
  const Program program = load_case(fmt::format("[outputs]\n{}\n", outputs));
  std::vector<NodeId> roots;
  for (const Routine::Output& output : program.routines[0].outputs) roots.push_back(output.node);
  const std::vector<bool> reached = reachable(program.graph, roots);
  std::vector<Node> nodes;
  for (NodeId id = 0; id < program.graph.size(); ++id) {
    if (reached[id] && program.graph[id].is<Primitive>()) nodes.push_back(program.graph[id]);
  }
  return nodes;
}

TEST_CASE("several gradients of one scalar share a sweep") {
  const std::string forward = "h = 'm @ m.T'\nloss = 'sum(tanh(h @ t) @ v[:3])'\n";
  CHECK(needed<op::Contract>(forward).size() == 3);
  // On the way back h and t take one product each, and m takes two.
  CHECK(needed<op::Contract>(forward + "a = 'grad(loss, h)'\nb = 'grad(loss, t)'\nc = 'grad(loss, m)'").size() == 7);
}

TEST_CASE("the gradients of views and windows need no scatter") {
  const std::string view =
      GENERATE("image[..., ::-2].T.ravel()", "pad(image, 2)", "diagonal(image, 1, 2, 3)", "roll(image, 1, 3)",
               "tile(image, 2)", "repeat(image, 3, 2)", "max_pool(image, 2, 1)", "avg_pool(image, 3, 2, 1)",
               "conv(image, m[None, None], stride=2)", "resize(image, (6, 8))");
  INFO(view);
  CHECK(needed<op::Scatter>(fmt::format("y = 'grad(sum(square({})), image)'", view)).empty());
}

TEST_CASE("the gradient of a loop over rows is one concatenation") {
  const std::vector<Node> joins = needed<op::Concat>("y = 'grad(sum(fold(multiply, 1, v)), v)'");
  REQUIRE(joins.size() == 1);
  CHECK(joins[0].operands.size() == 4);
}

TEST_CASE("einsum contracts in the cheapest order") {
  const std::vector<Node> products =
      needed<op::Contract>("y = \"einsum('ab,bc,cd,d->a', *[ones([50, 50])] * 3, ones([50]))\"");
  CHECK(products.size() == 3);
  CHECK(std::ranges::all_of(products, [](const Node& product) { return product.type.rank() == 1; }));
}

}  // namespace
}  // namespace tjit
