#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

/// Two states that must stay equal, of which one alternates between two buffers, and a sum of the step numbers.
struct Counting : User {
  Counting() {
    write("g.toml", R"~(
[state]
a = { init = "zeros([300], dtype=i64)", next = "a[::-1] + 1" }
b = { init = "zeros([300], dtype=i64)", next = "b + 1" }
total = { init = "array(0)", next = "total + step" }
[outputs]
half = "step / 2"
)~");
  }

  /// Requires the checkpoint to be that of one step, and gives that step.
  int64_t step_of_checkpoint() const {
    const double step = values_in("out/step.npy").at(0);
    REQUIRE(values_in("out/a.npy") == Values(300, step));
    REQUIRE(values_in("out/b.npy") == Values(300, step));
    REQUIRE(values_in("out/total.npy") == Values{step * (step - 1) / 2});
    return static_cast<int64_t>(step);
  }

  /// Starts an endless run, and signals it once `condition` holds.
  static std::string signalled(const std::string& flags, const std::string& condition, const std::string& signal) {
    return fmt::format(
        "set -m\ntjit run g.toml --backend omp --steps 1000000000000 --out out {} >log &\n"
        "until {} || ! kill -0 $!; do sleep 0.01; done\nkill -{} $!\nwait $!",
        flags, condition, signal);
  }
};

TEST_CASE_METHOD(Counting, "three steps and four resumed ones equal seven") {
  const std::string run = "tjit run g.toml --out out --backend " + GENERATE(from_range(backends()));
  succeeds(run + " --steps 3 && " + run + " --steps 4 --input out");
  CHECK(step_of_checkpoint() == 7);
}

TEST_CASE_METHOD(Counting, "--log-every prints the scalar outputs as CSV") {
  CHECK(
      succeeds("tjit run g.toml --backend omp --steps 5 --log-every 2").starts_with("step,half\n2,0.5\n4,1.5\nhalf: "));
}

TEST_CASE_METHOD(Counting, "an interrupt finishes the step and writes the state") {
  const auto [signal, status] = GENERATE(std::pair("INT", 130), std::pair("TERM", 143));
  CHECK_THAT(fails(status, signalled("--log-every 1000", "test -s log", signal)),
             ContainsSubstring("the state is in out"));
  CHECK(step_of_checkpoint() >= 1000);
}

TEST_CASE_METHOD(Counting, "a killed run leaves a whole checkpoint that resumes") {
  for (int attempt = 0; attempt < 5; ++attempt) {
    fails(137, "rm -rf out\n" + signalled("--save-every 3", "test -e out/step.npy", "KILL"));
    const int64_t step = step_of_checkpoint();
    CHECK(step % 3 == 0);
    succeeds("tjit run g.toml --backend omp --steps 5 --input out --out out");
    CHECK(step_of_checkpoint() == step + 5);
  }
}

TEST_CASE_METHOD(Counting, "a terminal gets a progress bar") {
  write("watch", signalled("", "grep -q left screen", "TERM"));
  succeeds("script --quiet --flush --command 'bash watch' screen");
  CHECK_THAT(read_file(*this / "screen"), ContainsSubstring("/1000000000000, ") && ContainsSubstring(" steps/s, "));
}

TEST_CASE_METHOD(User, "a sum that two routines use differently has the same bits in both") {
  write("g.toml", R"~(
[inputs]
x = { init = "normal([300, 1000], seed=1)" }
[state]
kept = { init = "zeros([300])", next = "total" }
wide = { init = "zeros([300], dtype=f64)", next = "astype(total, f64)" }
[nodes]
total = "sum(exp(x), axis=1)"
[outputs]
differences = "sum(wide != kept)"
[routines.keep]
updates = ["kept"]
[routines.widen]
updates = ["wide"]
[routines.compare]
outputs = ["differences"]
)~");
  CHECK_THAT(succeeds("tjit run g.toml --backend " + GENERATE(from_range(backends()))),
             ContainsSubstring("differences: i64[] = 0\n"));
}

TEST_CASE_METHOD(User, "routines share state, run in the order given and end at their until") {
  write("g.toml", R"~(
[state]
n = { init = "array([0, 0])", next = "n[::-1] * 2" }
[outputs]
seen = "sum(n)"
other = "cos(n)"
[routines.start]
next.n = "n + 3"
outputs = ["seen"]
[routines.double]
updates = ["n"]
outputs = ["seen"]
steps = 1000
until = "n[0] > 100"
[routines.unused]
outputs = ["other"]
)~");
  const std::string backend = GENERATE(from_range(backends()));
  const std::string document =
      debug("tjit run g.toml --routine start --routine double --routine start:2 --out out --backend " + backend);
  CHECK(values_in("out/n.npy") == Values{390, 390});
  CHECK(values_in("out/seen.npy") == Values{774});
  CHECK_THAT(document, !ContainsSubstring("unused"));
}

TEST_CASE_METHOD(User, "no step after the until is logged") {
  write("g.toml",
        "[outputs]\ntaken = 'step + 1'\n[routines.r]\noutputs = ['taken']\nsteps = 99\nuntil = 'step == 4'\n");
  const std::string run = "tjit run g.toml --backend " + GENERATE(from_range(backends()));
  CHECK(succeeds(run + " --log-every 1") == "step,taken\n1,1\n2,2\n3,3\n4,4\n5,5\ntaken: i64[] = 5\n");
  CHECK(succeeds(run + " --log-every 3") == "step,taken\n3,3\ntaken: i64[] = 5\n");
}

}  // namespace
}  // namespace tjit
