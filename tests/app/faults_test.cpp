#include "tests/app/user.hpp"

namespace tjit {
namespace {

/// A run whose earlier results lie in `out`.
struct Earlier : Doubling {
  const std::string run = "tjit run g.toml --backend omp --out out";

  Earlier() { succeeds(run + " && cp -r out before"); }

  /// The fault has this status and these words, it leaves the earlier results whole, and the next run works.
  void survives(const std::string& script, int status, const std::string& says) const {
    CHECK_THAT(fails(status, script), ContainsSubstring(says));
    succeeds("diff -r -x '.tjit-*' before out && " + run + " && diff -r before out");
  }
};

TEST_CASE_METHOD(Earlier, "a C compiler that is missing or fails is named, and nothing of it is cached") {
  const std::pair<const char*, const char*> cases[] = {
      {"echo 'internal error' >&2; exit 4", "(exit status 4)\ninternal error"},
      {"kill -KILL $$", "(Killed)"},
      {"exit 0", "it wrote no whole library"},
      {R"(cc "$@"; for word; do case $word in *.so) truncate -s 5000 "$word";; esac; done)", "no whole library"},
  };
  for (const auto& [script, says] : cases) {
    write("flaky-cc", script);
    survives("CC='sh flaky-cc' " + run, 3, says);
  }
  write("flaky-cc", R"(exec cc "$@")");
  succeeds("CC='sh flaky-cc' " + run);
  survives("tjit=$(command -v tjit); CC= PATH=/nowhere $tjit run g.toml --backend omp --out out", 3,
           "install GCC or Clang");
  survives("TMPDIR=nowhere " + run + " --set k=91", 3, "set TMPDIR");
}

TEST_CASE_METHOD(Earlier, "a lack of disk or memory is the machine's fault") {
  save_counting("large", {1'000'000, 3});
  survives("ulimit -f 1024; " + run + " -i x=large.npy", 3, "out of disk space");
  survives(run + " -i x=large.npy --memory-limit 1M", 3, "not enough memory");
  survives("tjit run g.toml --backend omp --out - >/dev/full", 3, "standard output");
}

TEST_CASE_METHOD(Earlier, "a cap on the address space stops a large run, or its threads", "[unsanitized]") {
  write("large.toml", "[params]\nn = 1\n[outputs]\ny = 'uniform([n], seed=1)'\n");
  const std::string large = "tjit run large.toml --backend omp --out out --set n=";
  survives("ulimit -v 1000000; " + large + "500000000", 3, "not enough memory");
  survives("ulimit -s 8192 -v 1000000; " + large + "5000000 --threads 1000", 3, "--threads");
}

TEST_CASE_METHOD(Earlier, "a closed pipe ends even an endless run, with a message") {
  survives("set -o pipefail; " + run + " --steps 1000000000000 --log-every 1 | head -1", 3,
           "standard output: Broken pipe");
  save_counting("large", {1'000'000, 3});
  survives("set -o pipefail; tjit run g.toml --backend omp -i x=large.npy -o - | head -c 1", 3, "Broken pipe");
}

TEST_CASE_METHOD(Earlier, "with standard output closed, what is printed does not land in another file") {
  survives(run + " --chunk rows=1 --log-every 1 >&-", 3, "standard output");
  survives(run + " --steps 2 --log-every 1 <&- >&-", 3, "standard output");
}

TEST_CASE_METHOD(Earlier, "an input that changes during the run is named") {
  const std::string change =
      GENERATE("truncate -s 1000 large.npy", "printf 1234 | dd of=large.npy bs=1 seek=999 conv=notrunc");
  const std::string flags = GENERATE("", " --chunk rows=5000");
  for (const bool is_mapped : {false, true}) {
    save_counting("large", {100'000, 3});
    // The change is made while the kernels are compiled, or by the first of them.
    write("meddling-cc", is_mapped ? R"(for word; do case $word in *.c) sed -i \
      's/scratch) {$/& extern int system(const char*); system("sh change");/' "$word";; esac; done; cc "$@" -lc)"
                                   : R"(sh change; cc "$@")");
    write("change", change + " 2>/dev/null");
    survives("TJIT_CACHE_DIR=g.toml/none CC='sh meddling-cc' " + run + " -i x=large.npy" + flags, 2, "large.npy ");
  }
}

TEST_CASE_METHOD(Earlier, "an archive that is written again during the run is named") {
  const std::string file = GENERATE("large.npz", "large.safetensors");
  write("large.toml", "[params]\nseed = 1\n[outputs]\nx = 'uniform([100000, 3], seed)'\n");
  succeeds(fmt::format(
      "tjit run large.toml -o {0} --backend omp && tjit run large.toml -o new-{0} --backend omp --set seed=2", file));
  write("meddling-cc", fmt::format(R"(cat new-{0} 1<>{0}; cc "$@")", file));
  survives("TJIT_CACHE_DIR=g.toml/none CC='sh meddling-cc' " + run + " -i " + file, 2, file);
}

#ifdef TJIT_HAS_STANDIN
TEST_CASE_METHOD(Earlier, "a GPU that is absent, too old or too small is the machine's fault") {
  const std::string on_gpu = run + " --backend cuda";
  survives("LD_LIBRARY_PATH= CUDA_VISIBLE_DEVICES= " + on_gpu, 3, "driver");
  survives("TJIT_STANDIN_DEVICES=0 " + on_gpu, 3, "finds no GPU");
  survives("TJIT_STANDIN_VERSION=11080 " + on_gpu, 3, "too old");
  write("large.toml", "[outputs]\ny = 'uniform([2 ** 32], seed=1)'\n");
  survives("tjit run large.toml --backend cuda --out out", 3, "not enough memory");
}

TEST_CASE_METHOD(Earlier, "a GPU that fails at any point ends the run with its reason") {
  for (const int call : {1, 3, 10, 30, 100, 300}) {
    survives(fmt::format("TJIT_STANDIN_LAST_CALL={} {} --backend cuda --steps 1000", call, run), 3, "ECC error");
  }
}
#endif

}  // namespace
}  // namespace tjit
