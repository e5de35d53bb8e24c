#include <algorithm>

#include "tests/app/user.hpp"

namespace tjit {
namespace {

using Values = std::vector<double>;

TEST_CASE_METHOD(Doubling, "run prints and writes its outputs") {
  const std::string backend = GENERATE(from_range(backends()));
  const std::string out = succeeds("tjit run g.toml --out out --backend " + backend);
  CHECK(out == "y: f32[2, 3] =\n[[ 0.5  2.5  4.5]\n [ 6.5  8.5 10.5]]\ntotal: f32[] = 15.0\n");
  CHECK(values_in("out/y.npy") == Values{0.5, 2.5, 4.5, 6.5, 8.5, 10.5});
  CHECK(values_in("out/total.npy") == Values{15});
}

TEST_CASE_METHOD(Doubling, "the default backend is reported, and a chosen one is never swapped") {
  CHECK(shell("LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES= tjit run g.toml").err == "backend: omp\n");
  CHECK(shell("tjit run g.toml --backend openmp").err.empty());
  CHECK_THAT(fails(3, "LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES= tjit run g.toml --backend cuda"),
             ContainsSubstring("error: "));
  CHECK_THAT(succeeds("LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES= tjit devices"), ContainsSubstring("cuda: unavailable: "));
}

TEST_CASE_METHOD(Doubling, "a run needs nothing in its environment") {
  CHECK_THAT(succeeds("env -i \"$(command -v tjit)\" run g.toml --backend omp"),
             ContainsSubstring("total: f32[] = 15.0"));
}

TEST_CASE_METHOD(User, "a limit on file sizes is reported as a lack of disk, and leaves nothing behind") {
  write("g.toml", "[outputs]\ny = 'ones([2 ** 20])'");
  CHECK_THAT(fails(3, "ulimit -f 1024 && tjit run g.toml --backend omp --out out"), ContainsSubstring("disk"));
  succeeds("test ! -e out");
}

TEST_CASE_METHOD(Doubling, "bad usage and a lacking machine each have a status and a message") {
  struct Case {
    const char* command;
    int status;
    const char* says;
  };
  const Case cases[] = {
      {"tjit", 2, "must be a command"},
      {"tjit rnu g.toml", 2, "did you mean 'run'?"},
      {"tjit run", 2, "GRAPH"},
      {"tjit run g.toml --stesp 3", 2, "--stesp"},
      {"tjit run g.toml --threads 0", 2, "--threads"},
      {"tjit run g.toml --backend metal", 2, "cuda, omp and sync"},
      {"tjit run g.toml --backend omp,sync", 2, "one backend"},
      {"tjit run g.toml --arch avx9", 2, "avx512, avx2, sse2 and neon"},
      {"tjit run g.toml --memory-limit lots", 2, "such as 512M"},
      {"tjit run g.toml --rtol=-1", 2, "0 or more"},
      {"tjit verify g.toml --atol nan", 2, "0 or more"},
      {"tjit run g.toml --backend omp --backend metal", 2, "no backend 'metal'"},
      {"tjit bench g.toml --backend ,", 2, "needs a name"},
      {"tjit run g.toml --save-every 2", 2, "--out"},
      {"tjit run g.toml --expect yy=x.npy", 2, "did you mean 'y'?"},
      {"tjit run .", 2, "'tjit compile' did not write it"},
      {"tjit bench g.toml --sweep k", 2, "NAME=A,B,C"},
      {"tjit run g.toml --backend omp --device 1", 3, "no device 1"},
      {"tjit run g.toml --backend omp --memory-limit 0.25K", 3, "--memory-limit allows 256 B"},
      {"tjit run g.toml --backend omp >/dev/full", 3, "standard output"},
      {"CC=no-such-compiler tjit run g.toml --backend omp", 3, "C compiler 'no-such-compiler'"},
      {"CC=false tjit run g.toml --backend omp", 3, "C compiler 'false' failed"},
  };
  for (const auto& [command, status, says] : cases) CHECK_THAT(fails(status, command), ContainsSubstring(says));
}

TEST_CASE_METHOD(User, "help has examples, and the version has a number") {
  CHECK_THAT(succeeds("tjit --help"), ContainsSubstring("Examples:\n  tjit run"));
  for (const std::string command :
       {"run", "bench", "check", "verify", "compile", "devices", "show", "cache", "help", "completion"}) {
    CHECK_THAT(succeeds("tjit " + command + " --help"), ContainsSubstring("Examples:\n  tjit " + command));
  }
  CHECK_THAT(succeeds("tjit --version"), ContainsSubstring("tjit 0."));
}

TEST_CASE_METHOD(Doubling, "--expect compares, and a mismatch replaces nothing") {
  save("near", {DType::F64, {}}, {15.001});
  const std::string run = "tjit run g.toml --backend sync --expect total=near.npy --out out";
  CHECK_THAT(fails(1, run + " --rtol 0"), ContainsSubstring("total differs from near.npy"));
  CHECK_FALSE(path_exists(*this / "out/y.npy"));
  succeeds(run);
  succeeds(run + " --rtol 0 --atol 0.01");
}

TEST_CASE_METHOD(User, "an index out of range names its node, ends a long run early and writes nothing") {
  write("g.toml", "[state]\ns = { init = '0.0', next = 's + picked' }\n[nodes]\npicked = 'arange(5.0)[step * 2]'\n");
  const std::string backend = GENERATE(from_range(backends()));
  const std::string message = fails(2, "tjit run g.toml --steps 1000000000000 --out out --backend " + backend);
  CHECK_THAT(message, ContainsSubstring("g.toml:4:") && ContainsSubstring("in 'picked', index 6 "));
  CHECK_FALSE(path_exists(*this / "out/s.npy"));
}

TEST_CASE_METHOD(User, "a run larger than the machine is refused") {
  write("g.toml", "[outputs]\ny = 'uniform([2 ** 45], seed=1)'\n");
  CHECK_THAT(fails(3, "tjit run g.toml --backend omp"), ContainsSubstring("not enough memory: the run needs"));
}

TEST_CASE_METHOD(Doubling, "check and devices print in three formats") {
  CHECK_THAT(succeeds("CC=false tjit check g.toml"), ContainsSubstring("scaled  f32[2, 3]"));
  CHECK_THAT(succeeds("tjit check g.toml --json"),
             ContainsSubstring(R"({"name": "total", "kind": "output", "type": "f32[]"})"));
  CHECK_THAT(succeeds("tjit check g.toml --format sexp"), ContainsSubstring(R"((name "rows"))"));
  CHECK_THAT(succeeds("tjit devices"), ContainsSubstring("sync\n  device 0: CPU"));
  CHECK_THAT(succeeds("tjit devices --format=sexp"), ContainsSubstring("(max_group_threads 1)"));
  CHECK(numbers_after("free_bytes", succeeds("tjit devices --json")).at(0) > 0);
}

TEST_CASE_METHOD(Doubling, "OMP_PROC_BIND does not confine tjit to one core") {
  write("watching-cc", "grep Cpus_allowed_list /proc/self/status >cores; exec cc \"$@\"");
  succeeds("OMP_PROC_BIND=true CC='sh watching-cc' tjit run g.toml --backend omp");
  CHECK(read_file(*this / "cores") == succeeds("grep Cpus_allowed_list /proc/self/status"));
}

TEST_CASE_METHOD(Doubling, "the debug document differs between runs only in its times") {
  const std::string run = "tjit run g.toml --backend omp --debug";
  succeeds(run);
  const auto without_times = [](std::string text) { return text.erase(text.find("(times")); };
  const std::string document = shell(run).err;
  CHECK(without_times(document) == without_times(shell(run).err));
  CHECK(document.starts_with("(tjit"));
  CHECK(std::ranges::count(document, '(') == std::ranges::count(document, ')'));
  for (const char* part :
       {"(graph", "(kernels", "(global ", "(local 1 1 1)", "(shared_bytes ", R"((kind "tensor"))", "(pools",
        "(offset 0)", R"((mode "virtual"))", "(reason ", R"((stage "link"))", "(streams"}) {
    CHECK_THAT(document, ContainsSubstring(part));
  }
  CHECK_THAT(document, ContainsSubstring("(live_streams 0)") && ContainsSubstring("(live_bytes 0))\n"));
}

}  // namespace
}  // namespace tjit
