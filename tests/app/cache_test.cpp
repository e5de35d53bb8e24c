#include "tests/app/user.hpp"

namespace tjit {
namespace {

TEST_CASE_METHOD(Doubling, "a warm run starts no process, and a damaged cache is rebuilt") {
  write("counting-cc", "#!/bin/sh\necho >>calls\nexec cc \"$@\"\n");
  const std::string run = "CC=./counting-cc TJIT_CACHE_DIR=cache tjit run g.toml --backend omp";
  const std::string expected = succeeds("chmod +x counting-cc && " + run);
  const std::string calls = read_file(*this / "calls");
  CHECK_THAT(debug(run), ContainsSubstring(R"("plan": "hit")"));

  // A new name makes a new plan of the same kernels.
  const std::string renamed = debug("sed -i s/scaled/larger/ g.toml && " + run);
  CHECK_THAT(renamed, ContainsSubstring(R"("plan": "miss")") && ContainsSubstring(R"("misses": 0)"));
  CHECK(read_file(*this / "calls") == calls);

  CHECK(succeeds("truncate -s 100 cache/* && " + run) == expected);
  CHECK(read_file(*this / "calls") == calls + calls);
}

/// A cache of the test's own, and a run that uses it.
struct Caching : Doubling {
  const std::string own = "export TJIT_CACHE_DIR=$PWD/cache TMPDIR=$PWD; ";
  const std::string run = "tjit run g.toml --backend omp --output total";
  const std::string answer = "total: f32[] = 15.0\n";

  double figure(const std::string& key) const { return numbers_after(key, succeeds(own + "tjit cache --json")).at(0); }
  bool compiles(const std::string& command) const { return numbers_after("misses", debug(own + command)).at(0) > 0; }
};

TEST_CASE_METHOD(Caching, "cache shows the entries, and clears them and nothing else") {
  CHECK_THAT(succeeds(own + "tjit cache clear && tjit cache"),
             ContainsSubstring("/cache\nentries  0\nsize     0 B of 1.0 GiB"));
  for (const std::string clear : {"tjit cache clear", "tjit cache --clear"}) {
    CHECK(compiles(run));
    CHECK(figure("entries") >= 2);
    CHECK(figure("bytes") == std::stod(succeeds("cat cache/* | wc -c")));
    CHECK_THAT(succeeds(own + "touch cache/mine cache/.tjit-1-2-3 && " + clear), ContainsSubstring("removed "));
    CHECK(list_folder(*this / "cache") == std::vector<std::string>{"mine"});
  }
}

TEST_CASE_METHOD(Caching, "the cache keeps within its limit, and keeps the latest") {
  const std::string limited = "export TJIT_CACHE_LIMIT=100K; " + run + " --output y --set k=";
  for (int k = 0; k < 6; ++k) {
    CHECK(compiles(limited + std::to_string(k)));
    CHECK(figure("bytes") <= 100 << 10);
  }
  CHECK_FALSE(compiles(limited + "5"));
  CHECK_THAT(fails(2, "TJIT_CACHE_LIMIT=lots " + run), ContainsSubstring("TJIT_CACHE_LIMIT takes a size"));
}

TEST_CASE_METHOD(Caching, "sixteen runs share an empty cache, and leave nothing else behind") {
  CHECK(succeeds(own + "seq 16 | xargs -P16 -I{} " + run + " | uniq -c | tr -s ' '") == " 16 " + answer);
  CHECK_FALSE(compiles(run));
  CHECK(succeeds("find . -name 'tjit-cc-*' -o -name '.tjit-*'").empty());
}

TEST_CASE_METHOD(Caching, "an entry that is damaged, or that another user could have written, is built again") {
  for (const std::string harm : {
           ": >$entry",
           "truncate -s -1 $entry",
           "echo more >>$entry",
           "printf '\\252\\125' | dd of=$entry bs=1 seek=5000 conv=notrunc status=none",
           "chmod o+w $entry",
           "ln -sf /dev/zero $entry",
           "rm $entry && mkfifo $entry",
       }) {
    CAPTURE(harm);
    succeeds(own + run + " && for entry in cache/*; do " + harm + "; done");
    CHECK(compiles(run));
    CHECK_FALSE(compiles(run));
    CHECK(succeeds(own + run) == answer);
  }
}

TEST_CASE_METHOD(Caching, "another graph's entry under this one's name is not used") {
  succeeds(own + run + " && mv cache other && tjit run g.toml --backend omp --output scaled");
  succeeds("for entry in other/*; do cp \"$(ls -S cache/* | head -1)\" $entry; done; rm -r cache; mv other cache");
  CHECK(compiles(run));
  CHECK(succeeds(own + run) == answer);
}

TEST_CASE_METHOD(Caching, "entries serve only the compiler and the tjit that made them") {
  write("my-cc", "#!/bin/sh\nexec cc \"$@\"\n");
  succeeds("chmod +x my-cc");
  CHECK(compiles(run));
  CHECK(compiles("CC=./my-cc " + run));
  CHECK(compiles("echo '# upgraded' >>my-cc; CC=./my-cc " + run));
  CHECK_THAT(debug(own + "cp \"$(command -v tjit)\" . && ./" + run), ContainsSubstring(R"("plan": "miss")"));
#ifdef __x86_64__
  CHECK(compiles(run + " --arch sse2"));
#endif
}

TEST_CASE_METHOD(Caching, "a folder that cannot serve as a cache costs only time, and cache says why") {
  const std::pair<std::string, const char*> cases[] = {
      {"export TJIT_CACHE_DIR=g.toml/cache; ", "g.toml is not a folder"},
      {"unset TJIT_CACHE_DIR XDG_CACHE_HOME HOME; ", "HOME is set"},
      {"mkdir -p -m 777 open; export TJIT_CACHE_DIR=open; ", "another user can write to open"},
  };
  for (const auto& [setting, says] : cases) {
    CHECK(succeeds(setting + run) == answer);
    CHECK_THAT(shell(setting + "tjit cache").err, ContainsSubstring(says));
  }
  CHECK(list_folder(*this / "open").empty());
  CHECK(succeeds(own + "mkdir -m 500 cache && " + run) == answer);
  succeeds("TJIT_CACHE_DIR= XDG_CACHE_HOME=xdg " + run + " && ls xdg/tjit/*");
}

TEST_CASE_METHOD(Caching, "the next compilation clears up after one that was killed") {
  write("killing-cc", "kill -KILL $PPID");
  fails(137, own + "CC='sh killing-cc' " + run + "; exit $?");
  succeeds("ls -d tjit-cc-*");
  CHECK(succeeds(own + run) == answer);
  CHECK(succeeds("find . -name 'tjit-cc-*'").empty());
}

}  // namespace
}  // namespace tjit
