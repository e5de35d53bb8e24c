// Faults of the disk and limits of the machine, which preloaded/mishaps.cpp brings about.

#include "tests/app/user.hpp"
#include "tests/onnx/models.hpp"

namespace tjit {
namespace {

/// To go before a command.
std::string under(std::string_view settings) {
  return fmt::format("LD_PRELOAD='{}' ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 {} ", TJIT_MISHAPS, settings);
}

/// A command that fills a place with what an old or a new source gives, and one that prints what is there.
struct Writing {
  std::string writes;
  std::string reads;

  std::string from(const char* source) const { return fmt::format(fmt::runtime(writes), source); }
};

const Writing kFolder{"tjit run {}.toml --backend sync --out fragile", "tjit show fragile"};
const Writing kCompiled{"tjit compile {}.toml --backend sync --out fragile", "CC=false tjit run fragile"};
const Writing kImported{"tjit import {}.onnx --out fragile", "cat fragile/* | cksum"};
const Writing kNpz{"tjit run {}.toml --backend sync --out fragile/all.npz", "tjit show fragile/all.npz"};
const Writing kSafetensors{"tjit run {}.toml --backend sync --out fragile/all.safetensors",
                           "tjit show fragile/all.safetensors"};

struct Replacing : Doubling {
  Replacing() {
    succeeds("mv g.toml old.toml");
    write("new.toml", "[outputs]\ny = 'arange(3)'\ntotal = 'array(7)'\n");
    using namespace onnx;
    write("old.onnx", model(initializer("w", "wave((9, 9))") + node("y = Neg(w)") + output("y")));
    write("new.onnx", model(initializer("w", "wave((8, 8))") + node("y = Abs(w)") + output("y")));
  }

  /// Lets the mishap strike at each change in turn, until it comes too late. `judge` is given the failed command's
  /// reply, and whether the place still holds the old files. Otherwise it must hold all the new ones.
  void strike_everywhere(const Writing& writing, const std::string& mishap, auto judge) const {
    const auto content = [&] { return succeeds(writing.reads); };
    succeeds(writing.from("new"));
    const std::string fresh = content();
    succeeds(writing.from("old"));
    const std::string old = content();
    for (int after = 0;; ++after) {
      CAPTURE(writing.writes, mishap, after);
      const Reply reply = shell(under(fmt::format("{} MISHAP_AFTER={}", mishap, after)) + writing.from("new"));
      const std::string found = content();
      if (reply.status == 0) {
        REQUIRE(found == fresh);
        REQUIRE(after > 2);
        return;
      }
      REQUIRE((found == old || found == fresh));
      judge(reply, found == old);
      REQUIRE(succeeds(writing.from("old") + " >/dev/null && find . -name '.tjit-*'").empty());
    }
  }
};

TEST_CASE_METHOD(Replacing, "a disk that fills at any point leaves the earlier files", "[unsanitized]") {
  strike_everywhere(GENERATE(kFolder, kCompiled, kImported, kNpz, kSafetensors), "MISHAP=full",
                    [](const Reply& reply, bool is_old) {
                      CHECK(reply.status == 3);
                      CHECK_THAT(reply.err, ContainsSubstring("out of disk space"));
                      CHECK(is_old);
                    });
}

TEST_CASE_METHOD(Replacing, "a kill at any point leaves all the old files or all the new, with links or without",
                 "[unsanitized]") {
  const auto [writing, links] = GENERATE(table<Writing, std::string>({{kFolder, ""},
                                                                      {kCompiled, ""},
                                                                      {kImported, ""},
                                                                      {kSafetensors, ""},
                                                                      {kFolder, " MISHAP_NO_LINKS=1"},
                                                                      {kCompiled, " MISHAP_NO_LINKS=1"}}));
  strike_everywhere(writing, "MISHAP=kill" + links, [](const Reply& reply, bool) { CHECK(reply.status == 137); });
}

TEST_CASE_METHOD(Replacing, "a disk that turns read-only at any point is named", "[unsanitized]") {
  strike_everywhere(GENERATE(kFolder, kSafetensors), "MISHAP=read-only", [](const Reply& reply, bool) {
    CHECK(reply.status == 2);
    CHECK_THAT(reply.err, ContainsSubstring("fragile") && ContainsSubstring("Read-only file system"));
  });
}

struct Machine : Doubling {
  const std::string run = "tjit run g.toml --backend omp --output total";
  const std::string answer = "total: f32[] = 15.0\n";
  const std::string own = "export TJIT_CACHE_DIR=fragile; ";

  /// The settings for a control group in which one file has this text.
  std::string in_group(const std::string& file, const std::string& text) const {
    succeeds(
        fmt::format("mkdir -p proc/self sys/fs/cgroup/box && echo 0::/box >proc/self/cgroup && "
                    "echo {} >sys/fs/cgroup/box/{}",
                    text, file));
    return under("MISHAP_SYSTEM=.");
  }
};

TEST_CASE_METHOD(Machine, "a cache that is full or read-only costs only time, and a kill leaves it sound",
                 "[unsanitized]") {
  const std::string mishap = GENERATE("full", "read-only", "kill");
  for (int after = 0; after < 6; ++after) {
    const Reply reply =
        shell("rm -rf fragile; " + own + under(fmt::format("MISHAP={} MISHAP_AFTER={}", mishap, after)) + run);
    CHECK(reply.status == (mishap == "kill" ? 137 : 0));
    CHECK(reply.out == (mishap == "kill" ? "" : answer));
    CHECK(succeeds(own + run) == answer);
  }
  CHECK_THAT(debug(own + under("MISHAP=" + mishap) + run), ContainsSubstring(R"("plan": "hit")"));
}

TEST_CASE_METHOD(Machine, "a cache that another user owns or can write is neither read nor written") {
  const auto [opening, closing] =
      GENERATE(table<std::string, std::string>({{under("MISHAP=foreign"), ""},
                                                {"chmod o+w fragile; ", "chmod o-w fragile; "},
                                                {"chmod 1777 fragile; ", "chmod 700 fragile; "}}));
  const std::string entries = succeeds(own + run + " >/dev/null && ls -i fragile");
  CHECK(numbers_after("hits", debug(own + opening + run)) == std::vector<double>{0});
  CHECK(succeeds("ls -i fragile") == entries);
  CHECK_THAT(shell(own + opening + "tjit cache").err, ContainsSubstring("another user can write to fragile"));
  CHECK_THAT(debug(own + closing + run), ContainsSubstring(R"("plan": "hit")"));
}

TEST_CASE_METHOD(Machine, "a full disk under the C compiler's files is the machine's fault") {
  const std::string cold = "mkdir -p fragile; export TMPDIR=fragile TJIT_CACHE_DIR=cache; ";
  CHECK_THAT(fails(3, cold + under("MISHAP=full") + run), ContainsSubstring("out of disk space"));
  CHECK(list_folder(*this / "fragile").empty());
  CHECK(succeeds(cold + run) == answer);
}

TEST_CASE_METHOD(Machine, "a CPU quota bounds the threads and the compilers, and changes no result") {
  const std::string quota = in_group("cpu.max", "50000 100000");
  const std::string digits = "tjit run " TJIT_SOURCE_DIR "/graphs/digits.toml --backend omp --routine train:2 --out ";
  const std::string document = debug("TJIT_CACHE_DIR=cache " + quota + digits + "limited");
  CHECK(numbers_after("processors", document) == std::vector<double>{1});
  CHECK(numbers_after("misses", document) == std::vector<double>{1});
  succeeds(digits + "free && diff -r limited free");
}

TEST_CASE_METHOD(Machine, "a run that would pass its control group's memory is refused before the system kills it") {
  const std::string cap = in_group("memory.max", "8000000");
  write("large.toml", "[outputs]\nx = 'ones([1000000, 3])'\n");
  CHECK_THAT(fails(3, cap + "tjit run large.toml --backend omp --out large.npz"),
             ContainsSubstring("the run needs 11.4 MiB, and CPU has 7.6 MiB free"));
  succeeds("tjit run large.toml --backend omp --out large.npz && tjit run large.toml --backend omp --out large.npy");

  // A mapped file takes none of it, unlike an archive or a pipe.
  CHECK(succeeds(cap + run + " -i x=large.npy") == "total: f32[] = 3000000.0\n");
  CHECK_THAT(fails(3, cap + run + " -i large.npz"), ContainsSubstring("not enough memory"));
  CHECK_THAT(fails(3, cap + run + " -i x=<(cat large.npy)"), ContainsSubstring("can be kept in memory"));
  succeeds(cap + run + " -i large.npz --chunk rows=100000");
}

}  // namespace
}  // namespace tjit
