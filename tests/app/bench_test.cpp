#include <algorithm>

#include "core/support/text.hpp"
#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

TEST_CASE_METHOD(User, "bench prints a line for each backend and value, and writes the first step") {
  write("g.toml", "[params]\nn = 1\n[state]\ns = { init = 'zeros([n])', next = 's + 1' }\n");
  const std::string out = succeeds("tjit bench g.toml --backend sync,omp --sweep n=2,3 --runs 7 --json --out out");
  CHECK(std::ranges::count(out, '\n') == 4);
  CHECK(numbers_after("runs", out) == Values{7, 7, 7, 7});
  CHECK(numbers_after("value", out) == Values{2, 2, 3, 3});
  CHECK(numbers_after("kernels", out).at(0) >= 1);
  CHECK(numbers_after("min_ms", out).at(0) <= numbers_after("median_ms", out).at(0));
  CHECK(values_in("out/s.npy") == Values{1, 1, 1});
}

TEST_CASE_METHOD(Doubling, "bench gives each backend's ratio to the first") {
  const std::string bench = "tjit bench g.toml --runs 25 --backend sync," + GENERATE(from_range(backends()));
  const std::string json = succeeds(bench + " --json");
  const Values medians = numbers_after("median_ms", json);
  CHECK(numbers_after("ratio", json) == Values{1, medians.at(1) / medians.at(0)});
  const Values spreads = numbers_after("ratio_spread", json);
  CHECK((spreads.size() == 2 && spreads[0] == 0 && spreads[1] >= 0));
  CHECK(numbers_after("runs", json) == Values{25, 25});
  CHECK_THAT(succeeds(bench), ContainsSubstring("; ratio to sync "));
  CHECK_THAT(succeeds(bench + " --format sexp"), ContainsSubstring("(ratio_spread "));
}

TEST_CASE_METHOD(User, "backends take turns") {
  // Each kernel is made to print the name of its own library, which differs between the two backends.
  write("g.toml", "[inputs]\nx = 'f32[4]'\n[outputs]\ny = 'x + 1'\n");
  write("telling-cc", R"(for word; do case $word in *.c)
    sed -i 's/scratch) {$/& static char own; __builtin_printf("%p\\n", \&own);/' "$word";; esac; done; cc "$@" -lc)");
  const std::string bench = "CC='sh telling-cc' tjit bench g.toml -i x=x.npy --backend sync,omp --runs 40";
  save_counting("x", {4});
  // The first step, the warm-up and twenty rounds, for each backend.
  CHECK(succeeds(bench + " | grep -o '^0x[0-9a-f]*$' | uniq | wc -l") == "44\n");
}

TEST_CASE_METHOD(Doubling, "bench times compiling, transfers and computing apart") {
  const std::string backend = GENERATE(from_range(backends()));
  const std::string json = succeeds("tjit bench g.toml --runs 3 --json --backend " + backend);
  CHECK(numbers_after("compile_ms", json).at(0) > 0);
  // Six inputs go to a GPU, and seven outputs come back.
  CHECK(numbers_after("transfer_bytes", json) == Values{backend == "cuda" ? 13.0 * sizeof(float) : 0});
  CHECK((numbers_after("transfer_ms", json).at(0) > 0) == (backend == "cuda"));
  CHECK(numbers_after("ratio", json).empty());
}

TEST_CASE_METHOD(User, "several sweeps make one table, in CSV or Markdown") {
  write("g.toml", "[params]\nn = 1\nk = 1\n[outputs]\ny = 'arange(n) * k'\n");
  const std::string bench = "tjit bench g.toml --backend sync,omp --runs 2 --sweep n=2,3 --sweep k=0.5,4 --profile";
  CHECK(succeeds(bench + " --format csv | cut -d, -f1-3,9") ==
        "n,k,backend,runs\n2,0.5,sync,2\n2,0.5,omp,2\n2,4,sync,2\n2,4,omp,2\n"
        "3,0.5,sync,2\n3,0.5,omp,2\n3,4,sync,2\n3,4,omp,2\n");
  const std::vector<std::string> lines = parts_of(succeeds(bench + " --format markdown"), '\n');
  REQUIRE(lines.size() == 10);
  CHECK(lines[0].starts_with("| n | k | backend | architecture | median_ms |"));
  CHECK(lines[1].starts_with("| --- | --- |"));
  for (const std::string& line : lines) CHECK(std::ranges::count(line, '|') == 17);
  CHECK_THAT(fails(2, "tjit check g.toml --format csv"), ContainsSubstring("--format"));
}

TEST_CASE_METHOD(Doubling, "bench warns when another process takes its core") {
  const Reply reply = shell(R"(core=$(taskset -cp $$ | grep -oE '[0-9]+$')
    taskset -c "$core" sh -c 'while :; do :; done' &
    taskset -c "$core" tjit bench g.toml --backend sync --json
    kill $!)");
  CHECK_THAT(reply.err, ContainsSubstring("tjit: warning: the machine is noisy: for sync ("));
  CHECK_THAT(reply.out, ContainsSubstring(R"("noisy": true)"));
}

TEST_CASE_METHOD(Doubling, "the example of a gate passes against a slower record, and fails against a faster one") {
  const std::string gate = "TJIT=tjit " TJIT_SOURCE_DIR
                           "/examples/regression_gate.sh record.csv g.toml --backend sync "
                           "--runs 5 --sweep k=1,2";
  const auto with_record = [](const char* milliseconds) {
    return fmt::format("awk -F, -v OFS=, 'NR > 1 {{ $4 = {} }} 1' record.csv >new && mv new record.csv && ",
                       milliseconds);
  };
  CHECK_THAT(succeeds(gate), ContainsSubstring("recorded"));
  CHECK_THAT(succeeds(with_record("1000") + gate), ContainsSubstring("ok"));
  const Reply slower = shell(with_record("1e-9") + gate);
  CHECK_THAT(slower.out, ContainsSubstring("SLOWER"));
  CHECK((slower.status == 1 || (slower.status == 3 && slower.err.find("noisy") != std::string::npos)));
  CHECK_THAT(fails(2, with_record("1000") + gate + ",3"), ContainsSubstring("no record"));
}

TEST_CASE_METHOD(User, "the example of a sweep prints a table") {
  const std::string table = succeeds("TJIT=tjit " TJIT_SOURCE_DIR "/examples/sweep.sh --runs 1");
  CHECK_THAT(table, ContainsSubstring("| n | backend |") && ContainsSubstring("| 1024 | omp |"));
}

}  // namespace
}  // namespace tjit
