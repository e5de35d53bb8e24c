#include "tests/app/user.hpp"

namespace tjit {
namespace {

/// Its input has no values, and a name that means something in every language that explain writes.
struct Explainer : User {
  Explainer() {
    write("g.toml", R"toml([inputs]
x = { type = 'f32[64, 48]', alias = "<b>&amp;\" */\n#error \\" }
[weights]
w = 'f32[48, 48]'
[functions."layer(a, i)"]
turned = 'a.T'
return = 'cumsum(turned, axis=1).T'
[nodes]
doubled = 'w * 2'
scaled = 'x * 3'
shifted = 'scaled + 1'
deep = 'fold(layer, shifted @ doubled, range(2))'
[outputs]
y = 'deep.T @ deep'
)toml");
  }
};

}  // namespace

TEST_CASE_METHOD(Explainer, "explain puts every node in a kernel, and gives a reason for every stored value") {
  const std::string target = GENERATE("--backend sync", "--backend omp --arch neon", "--backend cuda --arch sm_90");
  if (target.starts_with("--backend cuda") && backends().back() != "cuda") return;
  const std::string out = succeeds("CC=no-such-compiler tjit explain g.toml " + target);
  // Rewrites dissolve `scaled` into a multiply-add, and `turned` into the way that its user reads.
  CHECK_THAT(out, ContainsSubstring("scaled:10, shifted:11") && ContainsSubstring("deep/layer/turned:6") &&
                      ContainsSubstring("deep/layer#2/turned:6"));
  CHECK_THAT(out, ContainsSubstring("doubled:9, f32[48, 48]: it depends only on weights") &&
                      ContainsSubstring("its elements cannot be computed one at a time; ") &&
                      ContainsSubstring("y, f32[48, 48]: it is a result"));
}

TEST_CASE_METHOD(Explainer, "explain describes the launches that a run makes") {
  const std::string flags = " g.toml --random --json --backend " + GENERATE(from_range(backends()));
  const std::string explained = succeeds("tjit explain" + flags);
  const size_t launches = numbers_after("launch", explained.substr(explained.find(R"("routine": "main")"))).size();
  CHECK(numbers_after("kernels", succeeds("tjit bench --runs 1" + flags)).at(0) == launches);
}

TEST_CASE_METHOD(User, "the kernels of a gradient are named after the nodes that they differentiate") {
  write("g.toml",
        "[inputs]\nw = 'f32[30, 30]'\n[nodes]\nsquared = 'w @ w'\nloss = 'sum(tanh(squared))'\n[outputs]\nslope = "
        "'grad(loss, w)'\n");
  CHECK_THAT(succeeds("tjit explain g.toml --backend sync"),
             ContainsSubstring("slope/grad(squared):4") && ContainsSubstring("slope/grad(loss):5"));
}

TEST_CASE_METHOD(Explainer, "--emit writes each stage with its node names, and source that still compiles") {
  succeeds("tjit explain g.toml --backend sync --arch sse2 --emit stages");
  for (const char* name : {"1-graph.txt", "2-simplify.txt", "3-restructure.txt", "4-schedule.txt", "5-kernels.c"})
    CHECK_THAT(read_file(*this / "stages" + '/' + name), ContainsSubstring("shifted:11"));
  succeeds("cc -fsyntax-only -w stages/5-kernels.c");
  if (backends().back() != "cuda") return;
  succeeds("tjit explain g.toml --backend cuda --arch sm_90 --emit gpu");
  CHECK_THAT(read_file(*this / "gpu/5-kernels.cu"), ContainsSubstring("//   node shifted:11"));
}

TEST_CASE_METHOD(Explainer, "--dot groups the nodes by kernel, and keeps names as text") {
  const std::string dot = succeeds("tjit explain g.toml --backend sync --dot");
  CHECK(dot.starts_with("digraph"));
  CHECK_THAT(dot, ContainsSubstring("subgraph cluster_1_0") && ContainsSubstring(R"([label="shifted:11"])") &&
                      ContainsSubstring(R"(label="<b>&amp;amp;\" */\\x0a#error \\x5c")"));
  CHECK_THAT(succeeds("tjit explain g.toml --backend sync --dot g.dot"), ContainsSubstring("routine main"));
  CHECK(read_file(*this / "g.dot") == dot);
}

TEST_CASE_METHOD(Explainer, "--html writes one page with a roofline, a memory plan and the graph") {
  succeeds("tjit explain g.toml --html g.html --backend " + GENERATE(from_range(backends())));
  const std::string page = read_file(*this / "g.html");
  CHECK_THAT(page, ContainsSubstring("<circle") && ContainsSubstring("<rect") && ContainsSubstring("class=\"edge\"") &&
                       ContainsSubstring("<code>shifted:11</code>") && ContainsSubstring("&#60;b&#62;&#38;amp;&#34;"));
  CHECK_THAT(page, !ContainsSubstring("<script") && !ContainsSubstring("src=") && !ContainsSubstring("://"));
}

TEST_CASE_METHOD(Explainer, "a page for a machine that is not here has all but its times") {
  const Reply reply = shell("CC=no-such-compiler tjit explain g.toml --backend sync --html g.html");
  CHECK(reply.status == 0);
  CHECK_THAT(reply.err, ContainsSubstring("no roofline"));
  CHECK_THAT(read_file(*this / "g.html"), ContainsSubstring("<rect") && !ContainsSubstring("<circle"));
}

}  // namespace tjit
