#include <cmath>

#include "core/library/builtin.hpp"
#include "core/support/text.hpp"
#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

TEST_CASE_METHOD(User, "devices proves each device with a kernel, and says why one fails") {
  for (const std::string& backend : backends())
    CHECK_THAT(succeeds("TJIT_STANDIN_DEVICES=1 tjit devices --backend " + backend),
               ContainsSubstring("test kernel   ok"));
  CHECK_THAT(succeeds("CC=no-such-compiler tjit devices"),
             ContainsSubstring("sync: unavailable: cannot start the C compiler"));

  write("idle-cc",
        R"(for word; do case $word in *.c) sed -i 's/scratch) {$/& return;/' "$word";; esac; done; cc "$@")");
  CHECK_THAT(succeeds("CC='sh idle-cc' tjit devices --backend omp --json"),
             ContainsSubstring(R"("available": false)") &&
                 ContainsSubstring(R"("works": false, "reason": "a test kernel gave )"));
}

TEST_CASE_METHOD(User, "devices measures only when asked") {
  const std::string devices = "TJIT_STANDIN_DEVICES=1 tjit devices --json --backend " + backends().back();
  CHECK(numbers_after("bandwidth_gb_per_s", succeeds(devices)).empty());
  const std::string json = succeeds(devices + " --measure");
  for (const char* key : {"bandwidth_gb_per_s", "peak_f32_gflops", "peak_bf16_gflops"})
    CHECK(numbers_after(key, json).at(0) > 0);
}

TEST_CASE_METHOD(User, "show gives the type, the range and the values of a tensor") {
  save("x", {DType::F32, {2, 3}}, {1, 3, NAN, INFINITY, 1, 3});
  save("none", {DType::I8, {0, 2}}, {});
  CHECK(succeeds("tjit show x.npy none.npy") ==
        "x.npy: f32[2, 3], 24 B, min 1, max 3, mean 2, std 1, 1 NaN, 1 infinite\n[[ 1.  3. nan]\n [inf  1.  3.]]\n"
        "none.npy: i8[0, 2], 0 B\n[]\n");
  CHECK_THAT(fails(2, "tjit show absent.npy"), ContainsSubstring("absent.npy"));
  CHECK_THAT(fails(2, "truncate -s -1 x.npy && tjit show x.npy"), ContainsSubstring("x.npy is cut short"));
}

TEST_CASE_METHOD(User, "show lists the tensors of an archive or a folder") {
  const std::string file = GENERATE("out.npz", "out.safetensors", "out");
  write("g.toml", "[outputs]\nbig = 'array([2 ** 62 + 1, -5])'\nflags = 'arange(4) > 0'\n");
  succeeds("tjit run g.toml --backend sync --out " + file);
  CHECK_THAT(succeeds("tjit show " + file), ContainsSubstring("big: i64[2], 16 B, min -5, max 4611686018427387905") &&
                                                ContainsSubstring(file + ": 2 tensors, 6 elements, 20 B"));
  const std::string json = succeeds("tjit show --json --key flags " + file);
  CHECK_THAT(json, ContainsSubstring(R"({"name": "flags", "dtype": "bool", "shape": [4], "bytes": 4,)"));
  CHECK(numbers_after("mean", json) == Values{0.75});
  CHECK_THAT(fails(2, "tjit show --key flag " + file), ContainsSubstring("did you mean 'flags'?"));
}

TEST_CASE_METHOD(User, "help gives a function's row of the table, or a command's flags") {
  const std::string all = succeeds("tjit help functions");
  for (const library::Family& family : library::families()) {
    for (const library::Builtin& row : family.rows()) CHECK((all.find(row.signature) != std::string::npos));
  }
  CHECK(succeeds("tjit help softmax") == "softmax(x, axis=-1)\n    `exp(x) / sum(exp(x))`, without overflow\n");
  CHECK(succeeds("tjit help np.amax") == succeeds("tjit help max"));
  CHECK(succeeds("tjit help bench") == succeeds("tjit bench --help"));
  CHECK(succeeds("tjit help") == succeeds("tjit --help"));
  CHECK_THAT(fails(2, "tjit help sofmax"), ContainsSubstring("did you mean 'softmax'?"));
  CHECK_THAT(succeeds("tjit help man"), ContainsSubstring(".TH TJIT 1") && ContainsSubstring("\\-\\-sweep"));
}

TEST_CASE_METHOD(User, "bash completes commands, flags, their values and functions") {
  const std::pair<const char*, const char*> cases[] = {
      {"be", "bench"},
      {"bench g.toml --sw", "--sweep"},
      {"run g.toml --backend ''", "cuda omp sync"},
      {"bench --format = m", "markdown"},
      {"run --backend omp --ran", "--random"},
      {"run --input g", ""},
      {"help soft", "softplus softmax"},
      {"cache ''", "clear"},
  };
  for (const auto& [typed, offered] : cases) {
    CHECK(trim(succeeds(fmt::format("source <(tjit completion bash); COMP_WORDS=(tjit {}); "
                                    "COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _tjit; echo ${{COMPREPLY[*]}}",
                                    typed))) == offered);
  }
  CHECK(succeeds("SHELL=/bin/zsh tjit completion").starts_with("#compdef tjit\n"));
  CHECK_THAT(succeeds("tjit completion fish"), ContainsSubstring("-l backend -x -a 'cuda omp sync'"));
  CHECK_THAT(fails(2, "tjit completion csh"), ContainsSubstring("csh"));
}

TEST_CASE_METHOD(Doubling, "an installed tjit runs a graph, and has its man page and completions") {
  succeeds(fmt::format("'{}' --install '{}' --prefix prefix", TJIT_CMAKE, folder_of(TJIT_BINARY)));
  CHECK_THAT(succeeds("prefix/bin/tjit run g.toml --backend omp"), ContainsSubstring("= 15"));
  succeeds("prefix/bin/tjit check prefix/share/doc/tjit/graphs/mlp.toml");
  const std::pair<const char*, const char*> files[] = {{"man/man1/tjit.1", "help man"},
                                                       {"bash-completion/completions/tjit", "completion bash"},
                                                       {"zsh/site-functions/_tjit", "completion zsh"},
                                                       {"fish/vendor_completions.d/tjit.fish", "completion fish"}};
  for (const auto& [file, command] : files) succeeds(fmt::format("tjit {} | cmp - prefix/share/{}", command, file));
}

TEST_CASE_METHOD(Doubling, "colour goes only to a terminal, and not under NO_COLOR") {
  const auto has_colour = [](const std::string& text) { return text.find('\x1b') != std::string::npos; };
  CHECK_THAT(on_terminal("tjit check absent.toml"), ContainsSubstring("\x1b[31merror:\x1b[0m"));
  for (const std::string command : {"tjit check absent.toml", "tjit show x.npy", "tjit help sum"}) {
    CHECK(has_colour(on_terminal(command)));
    CHECK_FALSE(has_colour(on_terminal("NO_COLOR=1 " + command)));
    CHECK_FALSE(has_colour(on_terminal("TERM=dumb " + command)));
    CHECK_FALSE(has_colour(on_terminal(command + " 2>&1 | cat")));
  }
}

}  // namespace
}  // namespace tjit
