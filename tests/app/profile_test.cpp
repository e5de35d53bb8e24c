#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

/// Two kernels, of which one is in a function.
struct Profiler : User {
  Profiler() {
    write("g.toml", R"toml([inputs]
x = 'f32[rows, 50]'
[params]
rows = 60
[functions."gram(a)"]
product = 'a.T @ a'
return = 'product'
[nodes]
running = 'cumsum(x, axis=0)'
[outputs]
y = 'gram(running)'
)toml");
  }
};

size_t occurrences(const std::string& part, const std::string& text) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE_METHOD(Profiler, "a profile traces each kernel's time to its nodes and lines") {
  const std::string bench =
      "tjit bench g.toml --random --runs 3 --profile --backend " + GENERATE(from_range(backends()));
  CHECK_THAT(succeeds(bench), ContainsSubstring("GB/s") && ContainsSubstring("GFLOP/s") &&
                                  ContainsSubstring("running:9") && ContainsSubstring("y/gram/product:6") &&
                                  ContainsSubstring("The slowest is kernel"));
  const std::string json = succeeds(bench + " --json");
  const Values shares = numbers_after("share", json);
  CHECK(std::ssize(shares) == numbers_after("kernels", json).at(0));
  CHECK(std::abs(std::accumulate(shares.begin(), shares.end(), 0.0) - 1) < 1e-9);
  CHECK(numbers_after("operations", json) == Values{60 * 50, 2 * 60 * 50 * 50});
  CHECK(std::ranges::min(numbers_after("share_of_limit", json)) > 0);
}

TEST_CASE_METHOD(User, "a state that is updated in place counts as read and as written") {
  write("g.toml", "[state]\ns = { init = 'zeros([1000])', next = 's + 1' }\n");
  CHECK(numbers_after("bytes", succeeds("tjit bench g.toml --runs 1 --profile --json --backend sync")) == Values{8000});
}

TEST_CASE_METHOD(Profiler, "looking at a run changes neither its plan nor its results") {
  const std::string run = "tjit run g.toml --random --steps 5 --backend " + GENERATE(from_range(backends()));
  const std::string plain = succeeds(run + " --out plain");
  const Reply watched = shell(run + " --out watched --profile --trace t.json --debug=debug.json");
  CHECK(watched.out == plain);
  CHECK_THAT(watched.err, ContainsSubstring("running:9"));
  CHECK_THAT(read_file(*this / "debug.json"), ContainsSubstring(R"("plan": "hit")"));
  CHECK(read_file(*this / "watched/y.npy") == read_file(*this / "plain/y.npy"));
}

TEST_CASE_METHOD(Profiler, "a trace has every launch and copy, in order on its stream") {
  const std::string backend = GENERATE(from_range(backends()));
  save_counting("x", {60, 50});
  succeeds("tjit run g.toml -i x=x.npy --steps 7 --replicas 2 --trace t.json --backend " + backend);
  const std::string trace = read_file(*this / "t.json");
  CHECK(occurrences(R"("cat": "kernel")", trace) == 2 * 7 * 2);
  CHECK_THAT(trace, ContainsSubstring("replica 1 compute 0") && ContainsSubstring("kernel0 running:9"));
  if (backend == "cuda") CHECK_THAT(trace, ContainsSubstring("copy to device") && ContainsSubstring("copy to host"));

  succeeds("tjit run g.toml --random --steps 7 --trace t.json --backend " + backend);
  const Values starts = numbers_after("ts", read_file(*this / "t.json"));
  CHECK(starts.size() >= 14);
  CHECK(std::ranges::is_sorted(starts));
}

TEST_CASE_METHOD(Profiler, "a trace covers every chunk, and every line of a bench") {
  save_counting("x", {25, 50});
  succeeds("tjit run g.toml -i x=x.npy --chunk rows=10 --backend omp --trace t.json");
  CHECK(occurrences("kernel0 running", read_file(*this / "t.json")) == 3);
  succeeds("tjit bench g.toml --random --runs 2 --backend sync,omp --sweep rows=10,60 --trace t.json");
  CHECK(occurrences("process_name", read_file(*this / "t.json")) == 4);
}

TEST_CASE_METHOD(Profiler, "a profile needs no compiler, except to measure the limits") {
  succeeds("tjit compile g.toml --random --backend sync --out built");
  const Reply reply = shell("CC=no-such-compiler TJIT_CACHE_DIR=empty tjit run built --random --profile");
  CHECK(reply.status == 0);
  CHECK_THAT(reply.err, ContainsSubstring("limits are left out") && ContainsSubstring("running:9"));
}

}  // namespace tjit
