#include <fmt/format.h>

#include "core/frontend/load.hpp"
#include "core/reference/reference.hpp"
#include "core/tensor/inspect.hpp"
#include "tests/catch.hpp"
#include "tests/library/cases.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

TEST_CASE("the interpreter accumulates wide and rounds each node") {
  const std::vector<HostTensor> values = run_case(R"toml(
    [outputs]
    total = "sum(f32([1e8, 1, -1e8]))"
    product = "f32([1e8, 1, -1e8]) @ ones([3])"
    running = "cumsum(f32([1e8, 1, -1e8]))[-1]"
    rounded = "f32(1e8) + 1 - 1e8")toml");
  for (const int wide : {0, 1, 2}) CHECK(values[wide].at(0).as_double() == 1);
  CHECK(values[3].at(0).as_double() == 0);
}

TEST_CASE("the interpreter updates all states at once, and stops at until") {
  const Program program = load_case(R"toml(
    [state]
    a = { init = "array(1)", next = "b" }
    b = { init = "a + 1", next = "a + b" }
    [outputs]
    before = "a * 1"
    [routines.count]
    outputs = ["before"]
    updates = ["a", "b"]
    until = "a > 10")toml");
  const Routine& routine = program.routines[0];
  Interpreter interpreter(program);
  CHECK(interpreter.run(routine, 3)[0].at(0).as_int() == 3);
  CHECK(interpreter.run(routine, 100)[0].at(0).as_int() == 13);
  CHECK(interpreter.value_of(routine.updates[0].variable).at(0).as_int() == 21);
}

TEST_CASE("all_reduce combines replicas, and its gradient is that of the sum of their results") {
  // The three replicas hold x = [0, 2], [1, 2] and [2, 1].
  const auto [expression, expected] = GENERATE(table<std::string, std::string>({
      {"all_reduce(x)", "[3. 5.]"},
      {"all_reduce(x * 3, 'mean')", "[3. 5.]"},
      {"all_reduce(dict(a=x), 'min').a", "[0. 1.]"},
      {"all_reduce(x > 1)", "[1 2]"},
      {"grad(sum(all_reduce(x)), x)", "[3. 3.]"},
      {"grad(sum(all_reduce(x, 'max')), x) * 2", "[0. 3.]"},
      {"grad(sum(all_reduce(x, 'prod')), x)", "[6. 6.]"},
      {"vmap(all_reduce, x)", "[3. 5.]"},
  }));
  const Scratch scratch;
  const std::string graph =
      fmt::format("[nodes]\nx = 'f32([[0, 2], [1, 2], [2, 1]])[replica]'\n[outputs]\ny = \"{}\"\n", expression);
  const Program program = load_graph(scratch.write("replicas.toml", graph), {.replicas = 3}).program;
  INFO(expression);
  CHECK(summary_of(Interpreter(program, 3).run(program.routines[0], 1)[0]) == expected);
}

}  // namespace
}  // namespace tjit
