#include <fmt/format.h>

#include "tests/catch.hpp"
#include "tests/frontend/workbench.hpp"

namespace tjit {
namespace {

const std::string kX = "inputs.x = { type = 'f32[rows, 3]', file = 'x.npy' }\n";
const std::string kDouble = kX + "outputs.y = 'x * 2'\n";

struct Refusal {
  std::string graph;
  std::string message;
  std::string flags;
};

void check(const std::vector<Refusal>& refusals) {
  const Workbench bench;
  for (const auto& [graph, message, flags] : refusals) {
    CAPTURE(graph.substr(0, 300), flags);
    CHECK_THAT(bench.error(graph, flags), ContainsSubstring(message));
  }
}

TEST_CASE("an error points into a string of any kind") {
  check({
      {"[outputs]\ny = \"1 + oops\"", "g.toml:2:10: error: unknown name 'oops'\n  y = \"1 + oops\"\n           ^~~~"},
      {R"(outputs.y = "\t\"\u00e9\" + oops")", "g.toml:1:29:"},
      {"outputs.y = \"\"\"\r\n  1 + \\\r\n    2 +\r\n oops\"\"\"", "g.toml:4:2:"},
      {"outputs = { 'é' = 1, y = '''é +\n\toops''' }", "g.toml:2:2:"},
      {"\xef\xbb\xbfoutputs = { 'é' = 1, y = 'é + oops' }", "g.toml:1:31:"},
      {"functions.\"f(a, 1)\" = 'a'", "g.toml:1:17: error: expected a name, but found '1'"},
  });
}

TEST_CASE("an error in a function shows the calls that led to it") {
  const Workbench bench;
  const std::string error =
      bench.error("[functions]\n'f(a)' = 'a @ a'\n'g(h, i)' = 'f(h)'\n[outputs]\ny = 'fold(g, ones([2, 3]), [1])'");
  CHECK(error.starts_with("g.toml:2:13: error:"));
  CHECK_THAT(error, ContainsSubstring("g.toml:3:14: note: 'f' is called here"));
  CHECK_THAT(error, ContainsSubstring("g.toml:5:6: note: 'g' is called here"));
}

TEST_CASE("mistakes in expressions") {
  std::vector<Refusal> refusals{
      {"(x + ", "2:19: error: expected a value, but the expression ends here"},
      {"", "expected a value"},
      {"x[]", "expected a value, but found ']'"},
      {"sum(x", "expected ',' or ')'"},
      {"x x", "expected an operator or the end, but found 'x'"},
      {"2x", "this is not a valid number"},
      {std::string(40, '9'), "an integer must be less than 2 ** 127"},
      {"\"open", "this string is never closed"},
      {"x − 1", "the character U+2212"},
      {"lambda v: v", "there is no lambda"},
      {"[v for v in x]", "there are no comprehensions"},
      {"x.h.0", "a numbered child is written in brackets"},
      {"sum(axis=0, x)", "a positional argument cannot follow a keyword argument"},
      {"1 if rows", "expected 'else'"},
      {"0 < x < 1", "write (a < b) & (b < c)"},
      {"sum(*x)", "* takes a tuple or a list, not f32[2, 3]"},
      {"softmx(x)", "unknown function 'softmx'; did you mean 'softmax'?"},
      {"np.tanhh(x)", "did you mean 'tanh'?"},
      {"row", "unknown name 'row'; did you mean 'rows'?"},
      {"x(1)", "'x' is f32[2, 3], not a function"},
      {"zeros([step])", "must be known at compile time, but this depends on 'step'"},
      {std::string(201, '[') + "x" + std::string(201, ']'), "the nesting is deeper than 200"},
      {std::string(100000, '-') + "x", "the nesting is deeper than 200"},
  };
  for (Refusal& refusal : refusals) refusal.graph = kX + "outputs.y = '" + refusal.graph + "'";
  check(refusals);
}

TEST_CASE("mistakes in the form of a file") {
  check({
      {"[outputs\n", "g.toml:1:9: error: this is not valid TOML"},
      {std::string("\xff\xfe[\0", 4), "this is not UTF-8 text"},
      {"", "g.toml:1:1: error: there is nothing to compute"},
      {"[output]", "1:2: error: unknown table 'output'; did you mean 'outputs'?"},
      {"outputs.y = tanh(x)", "an expression goes in double quotes"},
      {"outputs.y = \"1 +\n2\"", "close the string"},
      {R"~(outputs.y = "pad(x, 1, "edge")")~", "write strings in single ones"},
      {"inputs.x = { init = 1,\r\n}", "write a long entry as [table.name]"},
      {"functions.f(x) = 'x'", "a function's key goes in quotes"},
      {"nodes.a = 1\nnodes.a = 2", "'nodes.a' (it is defined twice)"},
      {fmt::format("[{}]", fmt::join(std::vector<std::string>(50000, "'a'"), ".")),
       "the nesting of this key is deeper than 200"},
      {"nodes.größe = 1", "1:9: error: TOML takes only ASCII outside quotes"},
      {"nodes.a = \"\"\"1 + \\\n  é\"\"\"", "2:3: error: only ASCII may follow a backslash"},
      {"nodes.a = \"\"\"\\é\"\"\"", "1:15: error: only ASCII may follow a backslash"},
      {"y = 1", "'y' is outside any table"},
      {"[[nodes]]", "'nodes' must be a table"},
      {"inputs.x.fiel = 'x.npy'", "unknown key 'fiel' in 'x'; did you mean 'file'?"},
      {"weights.w = { init = 1, next = 'w' }", "only a state has a 'next'"},
      {"inputs.x = 'f32'", "a type needs a shape"},
      {"inputs.x = 'float[2]'", "unknown dtype 'float'"},
      {"inputs.x = 3", "'x' must be a type"},
      {"params.k = '3'", "'k' must be a number without quotes"},
      {"nodes.a-b = 1", "'a-b' is not a valid name"},
      {"params.lambda = 1", "'lambda' is a keyword"},
      {"functions.f = 'x'", "a function's key lists its parameters"},
      {"functions.'f(a=1, b)' = 'a'", "'b' needs a default"},
      {"functions.'f(a)'.b = 'a'", "the function 'f' has no 'return'"},
      {"outputs.y.alias = 'z'", "the output 'y' has no 'value'"},
  });
}

TEST_CASE("mistakes in names, even unused ones") {
  check({
      {"nodes.a = 1\noutputs.a = 2", "2:9: error: 'a' is defined twice"},
      {"functions.'f(a)' = { a = 1, return = 'a' }", "'a' is defined twice in 'f'"},
      {kDouble + "inputs.z = { init = 1, alias = 'x' }", "an alias makes files know two values as 'x'"},
      {kDouble + "nodes.a = 'b'\nnodes.b = 'c'\nstate.c.init = 'a'",
       "3:7: error: these names form a cycle: a -> b -> c -> a"},
      {"functions.'f()' = { a = 'b', b = 'a', return = 1 }", "these locals of 'f' form a cycle: a -> b -> a"},
      {"functions.'f(a)' = 'g(a)'\nfunctions.'g(a)' = 'a.f()'",
       "recursion is not allowed (fold repeats a function): f -> g -> f"},
      {"functions.'f(g)' = 'g(g)'\noutputs.y = 'f(f)'", "calls nest deeper than 200 at 'f'"},
      {kDouble + "functions.'f(value)' = 'valeu'", "did you mean 'value'?"},
  });
}

TEST_CASE("files that do not fit their declarations") {
  const auto declared = [](const std::string& fields) { return "outputs.y = 'v'\ninputs.v = { " + fields + " }\n"; };
  check({
      {declared("type = 'f32[2]'"), "the input 'v' has no source; supply it with --input v=FILE"},
      {declared("type = 'f32[n]'"), "supply 'v' with --input v=FILE, or use --set n=N"},
      {declared("type = 'f32[n]', file = 'gone.npy'"), "2:8: error: cannot open gone.npy"},
      {declared("type = 'f32[n, 4]', file = 'x.npy'"), "'v' is declared as f32[n, 4], but x.npy is f32[2, 3]"},
      {declared("type = 'f32[n]', file = 'x.npy'"), "'v' is declared as f32[n], but x.npy is f32[2, 3]"},
      {declared("type = 'f32[rows]', file = 'v.npy'") + kX, "but x.npy is f32[2, 3]; rows is 5, from 'v' (v.npy)"},
      {declared("type = 'f32[n]', file = 'v.npy'"), "n is 4, from --set", "set n=4"},
      {declared("type = 'f32[2 * n]', file = 'v.npy'"), "no value of n gives 5"},
      {declared("type = 'f32[a * b]', file = 'v.npy'"), "nothing gives the dimension 'a' a value"},
      {declared("type = 'f32[-1]', file = 'v.npy'"), "the length of an axis cannot be -1"},
      {declared("type = 'i32[5]', file = 'v.npy'"), "declared as i32[5], but v.npy is f64[5]; f64 is not converted"},
      {declared("init = 1, file = 'v.npy'"), "'v' is i64[5], but v.npy is f64[5]"},
      {declared("type = 'f32[2]', init = 'ones([3])'"), "but its init is f32[3]"},
      {declared("type = 'f32[2]', file = 'all.npz'"), "all.npz is a group of tensors; choose one with 'key'"},
      {declared("file = 'all.npz', key = 'othre'"), "all.npz has no tensor 'othre'; did you mean 'other'?"},
      {declared("file = ['all.npz', 'x.npy']"), "two files hold the same key"},
      {declared("type = 'u8[]'"), "--input v=256 does not fit u8", "input v=256"},
      {declared("type = 'u8[]'"), "--input v=0.5 gives a float", "input v=0.5"},
      {declared("type = 'f32[2]'"), "but --input v=1 is i64[]", "input v=1"},
  });
}

TEST_CASE("mistakes in state and routines") {
  const std::string state = "state.s = { init = 'zeros([2])', next = 's + 1' }\n";
  check({
      {"state.s = { init = 0, next = 's / 2' }", "1:31: error: 's' is i64[], but its next value is f32[]"},
      {"state.s = { init = 'dict(a=1, b=2)', next = 'dict(a=1)' }", "only one has b"},
      {"state.s = { type = 'f32[]', next = 1 }", "the state 's' has no source"},
      {state + "routines.r.updates = ['t']", "'t' is not a state; the only choice is s"},
      {"state.s.init = 1\nroutines.r.updates = ['s']", "the state 's' has no 'next' to take"},
      {state + "routines.r = { updates = ['s'], next.s = 's' }", "'r' updates 's' twice"},
      {state + "routines.r.outputs = ['loss']", "unknown output 'loss'"},
      {state + "routines.r.until = 's > 1'", "'until' must be a bool scalar, not bool[2]"},
      {state + "routines.r.steps = -1", "'steps' cannot be negative"},
      {state + "[routines.train]", "no routine 'trian'; did you mean 'train'?", "routine trian"},
      {state + "[routines.train]", "--routine train:x: 'x' is not a count", "routine train:x"},
  });
}

TEST_CASE("mistakes on the command line") {
  check({
      {kDouble, "no input, weight or state 'xx'; did you mean 'x'?", "input xx=@x.npy"},
      {kDouble, "it is a number, so use --set", "input rows=2"},
      {kDouble, "write --input NAME=x.npy", "input @x.npy"},
      {kDouble, "saved matches no input, weight or state: it holds p.a, step.b and step, and the graph takes x",
       "input @saved"},
      {kDouble, "it is a tensor, so use --input", "set x=1"},
      {kDouble, "'two' is not a number", "set rows=two"},
      {kDouble, "a dimension is an integer that is not negative", "set rows=1.5"},
      {kDouble, "the graph has no name 'z'", "output z"},
      {kDouble, "has the dimension 'row' in its type; did you mean 'rows'?", "chunk row=1"},
      {kDouble, "a slice needs a length of at least 1", "chunk rows=0"},
      {kDouble, "it cannot have --steps", "chunk rows=1 steps 2"},
      {kX + "outputs.y = 'x @ x.T'", "cannot join the slices of 'y' along one axis", "chunk rows=1"},
  });
}

}  // namespace
}  // namespace tjit
