#include "tests/catch.hpp"
#include "tests/frontend/workbench.hpp"

namespace tjit {
namespace {

const std::string kX = "inputs.x = { type = 'f32[rows, 3]', file = 'x.npy' }\n";

struct Case {
  std::string graph;
  std::string flags;
  std::string results;
};

void check(const std::vector<Case>& cases) {
  const Workbench bench;
  for (const auto& [graph, flags, results] : cases) {
    CAPTURE(graph, flags);
    CHECK(bench.run(graph, flags) == results);
  }
}

TEST_CASE("expressions have Python's syntax and precedence") {
  const Workbench bench;
  for (const auto& [expression, result] : std::vector<std::pair<std::string, std::string>>{
           {"-2 ** 2 + 2 ** -1 * 4", "f32[] -2.0"},
           {"2 ** 3 ** 2 - 7 // 2 % 2 - 1", "i64[] 510"},
           {"1 | 6 ^ 3 & 1 << 1 + 0", "i64[] 5"},
           {"[0x1F, 0o17, 0b11, 1_000, ~0]", "i64[5] [31 15 3 1000 -1]"},
           {"1. + .5 + 1e1 + 25E-2", "f32[] 11.75"},
           {"[1 < 2 <= 2, 3 > 2 > 2, not 1 == 2, None is None, x is not None]", "bool[5] [True False True True True]"},
           {"(0 or 5) + (2 and 3) + (1 if 0 else 2 if 1 else x @ x)", "i64[] 10"},
           {"x[-1, ::-1][None, ...][0, 1:]", "f32[2] [4. 3.]"},
           {"x[:, [2, 0],][1]", "f32[2] [5. 3.]"},
           {"x.reshape(*x.shape[::-1]).T.sum(axis=1,)", "f32[2] [6. 9.]"},
           {"(*x.shape, rows, *(), (1,)[0])", "i64[4] [2 3 2 1]"},
           {"np.sum(x.astype(np.int32)) + (np.pi > 3)", "i64[] 16"},
           {"1 +  # a comment\n 2", "i64[] 3"},
           {"dict(a=dict(b=x)).a.b[0, 1] + replicas + replica", "f32[] 2.0"},
           {std::string(200, '(') + "1" + std::string(200, ')'), "i64[] 1"},
       }) {
    CAPTURE(expression);
    CHECK(bench.run(kX + "outputs.y = '''" + expression + "'''") == "y=" + result);
  }
}

TEST_CASE("names and functions") {
  check({
      {"outputs.y = 'größe * k'\nnodes.'größe' = 'k + 1'\nnodes.k = 2", "", "y=i64[] 6"},
      {"\xef\xbb\xbf[outputs]\r\ny = \"\"\"\r\n1 +\r\n2\"\"\"\r\n", "", "y=i64[] 3"},
      {kX + "nodes.mean = 'mean(x)'\nnodes.pi = 3\noutputs.y = 'mean + pi'", "", "y=f32[] 5.5"},
      {"functions.'abs(v)' = 'np.abs(v) + 1'\noutputs.y = 'abs(-1) + array(-2).abs()'", "", "y=i64[] 5"},
      {"nodes.k = 1\nfunctions.'f(k, by=k + 1)' = 'k * by'\noutputs.y = '[f(5), f(5, by=3), f(by=1, k=2)]'", "",
       "y=i64[3] [10 15 2]"},
      {"[functions.'f(sum)']\nreturn = 'b, max'\nb = 'a + 1'\na = 'sum([sum, sum])'\nmax = 'max([a, 0])'\n[outputs]\ny "
       "= 'f(2)'",
       "", "y.0=i64[] 5; y.1=i64[] 4"},
      {"functions.'twice(f, v)' = 'f(f(v))'\nfunctions.'pick()' = 'square'\nnodes.act = 'pick()'\n"
       "outputs.y = 'twice(act, 2) + act(3) + pick()(1)'",
       "", "y=i64[] 26"},
      {"params.big = false\nnodes.bad = 'zeros([2]) @ zeros([3])'\noutputs.y = 'bad if big else 1'", "", "y=i64[] 1"},
      {"params.k = 1\nnodes.h = 'k * 2'\noutputs.y = 'h'", "set k=-0.25 output h", "h=f32[] -0.5"},
      {"outputs.y = { value = 'dict(a=1)', alias = 'out/1' }", "", "out/1.a=i64[] 1"},
  });
}

TEST_CASE("dimensions are solved from files, settings, defaults and inits") {
  const std::string v = "outputs.y = 'n'\ninputs.v = { file = 'v.npy', type = ";
  check({
      {v + "'f32[2 * n + 1]' }", "", "y=i64[] 2"},
      {v + "'f32[9 - n * n]' }", "", "y=i64[] 2"},
      {v + "' Float64 [ n, ] ' }\nparams.n = 9", "", "y=i64[] 5"},
      {v + "'f32[n + rows]' }\n" + kX, "", "y=i64[] 3"},
      {v + "'f32[n + k]' }\nparams.k = 1", "", "y=i64[] 4"},
      {v + "'f32[n + k]' }", "set k=5", "y=i64[] 0"},
      {"inputs.a = { type = 'f32[n]', init = 'ones([n])' }\ninputs.b = { type = 'i8[n]', init = [1, 2] }\noutputs.y = "
       "'a + b'",
       "", "y=f32[2] [2. 3.]"},
      {"params.n = 4\nnodes.half = 'n // 2'\ninputs.a = { type = 'u8[half]', init = 7 }\noutputs.y = 'a'", "",
       "y=u8[2] [7 7]"},
      {"inputs.n.file = 'n.npy'\nweights.m.init = 'n - 1'\noutputs.y = 'arange(m)'", "", "y=i64[2] [0 1]"},
  });
}

TEST_CASE("--input wins over a file, and a file over an init") {
  const std::string x = "outputs.y = 'x[0]'\ninputs.x = { init = 'ones([1, 3], dtype=f16)'";
  const std::string net = "weights.net.file = 'net.safetensors'\nfunctions.'f(h, p)' = 'h * 100 + p.w'\n";
  check({
      {x + " }", "", "y=f16[3] [1. 1. 1.]"},
      {x + ", file = 'x.npy' }", "", "y=f16[3] [0. 1. 2.]"},
      {x + ", file = 'gone.npy' }", "input @all.npz", "y=f16[3] [10. 11. 12.]"},
      {x + " }", "input @all.npz input x=@x.npy", "y=f16[3] [0. 1. 2.]"},
      {x + " }", "input x=@x.npy input @all.npz", "y=f16[3] [10. 11. 12.]"},
      {"inputs.a = { file = 'all.npz', key = 'other' }\noutputs.y = 'a'", "", "y=f32[2] [0. 1.]"},
      {"inputs.k = { type = 'u64[]', alias = 'in.1' }\noutputs.y = 'k'", "input in.1=18446744073709551615",
       "y=u64[] 18446744073709551615"},
      {"inputs.a = 'f32[n]'\ninputs.b.file = 'gone.npy'\ninputs.c = 'f32[4]'\nstate.s.init = 'c'\noutputs.y = 'c.size'",
       "", "y=i64[] 4"},
      {"inputs.a = 'f32[99]'\ninputs.i = 'i32[99]'\noutputs.y = '[std(a) > 0.5, min(i) == 0, max(i) == 1]'", "random",
       "y=bool[3] [True True True]"},
      {net + "outputs.y = 'fold(f, 0, net.layers)'", "", "y=f32[] 1020311.0"},
      {net + "outputs.y = '''net.layers[1].w + net['layers.2.w']'''", "input net.layers.2.w=0.5", "y=f32[] 2.5"},
      {"weights.g.file = ['net.safetensors', 'all.npz', 'n.npy']\noutputs.y = 'g.other + g.layers[0].w + g.n'", "",
       "y=f32[2] [4. 5.]"},
      {"state.p.init = 'dict(a=zeros([2]))'", "input p=@saved", "p.a=f32[2] [20. 21.]"},
      {"state.p.init = 'dict(a=zeros([2]), b=1)'", "input @saved", "p.a=f32[2] [20. 21.]; p.b=i64[] 1"},
  });
}

TEST_CASE("state, step and routines") {
  const std::string sum = "state.s = { init = 0, next = 's + step' }\noutputs.y = 's'\n";
  const std::string routines = sum + R"(
      routines.b = { updates = ['s'], steps = 3 }
      routines.a = { next.s = 's * 2 + step', outputs = ['y'], until = 's > 20', steps = '2 * 50' })";
  check({
      {sum, "steps 4", "s=i64[] 6; step=i64[] 4; y=i64[] 3"},
      {sum, "steps 2 input @saved", "s=i64[] 11; step=i64[] 7; y=i64[] 5"},
      {"state.a = { init = 1.0, next = 'b' }\nstate.b = { init = 'a + 1', next = 7 }", "", "a=f32[] 2.0; b=f32[] 7.0"},
      {"nodes.step = 2\nstate.s = { init = 1, next = 's * step' }", "steps 3", "s=i64[] 8"},
      {routines, "", "s=i64[] 59; step.a=i64[] 4; step.b=i64[] 3; y=i64[] 28"},
      {routines, "routine b:2 routine a routine b steps 1", "s=i64[] 4; step.a=i64[] 1; step.b=i64[] 3; y=i64[] 1"},
      {routines, "routine a:1 input @saved", "s=i64[] 0; step.a=i64[] 1; step.b=i64[] 7; y=i64[] 0"},
      {routines, "routine b output y", "s=i64[] 3; step.a=i64[] 0; step.b=i64[] 3; y=i64[] 1"},
  });
}

TEST_CASE("results are shown in the file's order, and nodes know their definitions") {
  const Workbench bench;
  const LoadedGraph loaded =
      bench.load(kX + "outputs.z = '-x'\nstate.s.init = 1\noutputs.a = 'x'\nroutines.r.outputs = ['a', 's', 'z']");
  CHECK(loaded.shown == std::vector<std::string>{"z", "s", "a"});
  const Graph& graph = loaded.program.graph;
  const Origin origin = graph.origins()[graph[loaded.program.routines[0].outputs[1].node].origin];
  CHECK(std::tuple(origin.name, origin.line, origin.column) == std::tuple("z", 2, 9));
}

TEST_CASE("check lists every name, and needs no sources") {
  const Workbench bench;
  std::string text;
  const std::string graph =
      "inputs.x = 'f16[n, 2]'\nfunctions.'f(a, b=1 + 1)' = 'a'\nnodes.g = 'dict(t=x.T)'\nroutines.r.steps = 2";
  for (const auto& [name, kind, type] : bench.load(graph, "check set n=3").names)
    text += fmt::format("{} {} {}; ", kind, name, type);
  CHECK(text == "input x f16[3, 2]; function f (a, b=1 + 1); node g.t f16[2, 3]; dimension n 3; routine r 2 steps; ");
}

TEST_CASE("--chunk slices the inputs, and joins or stacks each output") {
  const Workbench bench;
  const std::string graph =
      "inputs.x = { type = 'f64[2, n]', file = 'x.npy' }\n[outputs]\na = 'x * n'\nb = 'x[0, ::2]'\nc = 'sum(x, "
      "axis=1)'";
  const LoadedGraph loaded = bench.load(graph, "chunk n=2");
  const Chunking& chunking = *loaded.chunking;
  CHECK(std::tuple(chunking.total, chunking.length, loaded.runs[0].steps) == std::tuple(3, 2, 2));
  CHECK(summary_of(chunking.inputs.at(0).read(2, 1)) == "[[2.]\n [5.]]");
  CHECK(chunking.last.has_value());
  std::string text;
  for (const auto& [name, axis, whole] : chunking.outputs)
    text += fmt::format("{} {} {}; ", name, axis.value_or(-1), to_string(whole));
  CHECK(text == "a 1 f64[2, 3]; b 0 f64[2]; c -1 f64[2, 2]; ");
  CHECK(bench.load(graph, "chunk n=99").chunking->outputs[0].axis == 1);
}

TEST_CASE("long chains of names, locals and terms need no deep stack") {
  constexpr int kLength = 20000;
  std::string chain;
  std::string sum = "0";
  for (int i = 0; i < kLength; ++i) {
    chain += fmt::format("n{} = 'n{} + 1'\n", i, i + 1);
    sum += " + 1";
  }
  chain += fmt::format("n{} = 0\n", kLength);
  check({{"[nodes]\n" + chain + "[outputs]\ny = 'n0'", "", "y=i64[] 20000"},
         {"[functions.'f()']\nreturn = 'n0'\n" + chain + "[outputs]\ny = 'f()'", "", "y=i64[] 20000"},
         {"outputs.y = '" + sum + "'", "", "y=i64[] 20000"}});
}

}  // namespace
}  // namespace tjit
