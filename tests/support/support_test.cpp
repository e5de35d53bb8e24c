#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <limits>
#include <set>

#include "core/support/dynamic_library.hpp"
#include "core/support/hash.hpp"
#include "core/support/staging.hpp"
#include "core/support/text.hpp"
#include "core/support/tree.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

TEST_CASE("a tree prints as JSON and as an s-expression") {
  Tree tree = Tree::record({{"name", "k0"}, {"grid", Tree::list_of(std::vector{4, 1})}, {"hit", true}});
  tree.add("times", Tree::list().push(Tree::record({{"ms", 0.25}})).push(Tree()));
  CHECK(to_json(tree) == R"({"name": "k0", "grid": [4, 1], "hit": true, "times": [{"ms": 0.25}, null]})");
  CHECK(to_sexp("run", tree) == R"((run (name "k0") (grid 4 1) (hit true) (times ((ms 0.25)) nil)))");
  CHECK(to_sexp("run", tree, 32) == "(run\n  (name \"k0\")\n  (grid 4 1)\n  (hit true)\n  (times ((ms 0.25)) nil))");
  CHECK(to_json(std::numeric_limits<double>::infinity()) == "null");
}

TEST_CASE("a tree quotes whatever bytes a name holds") {
  const Tree name = "é\"(\\\n\xff";
  CHECK(to_json(name) == "\"é\\\"(\\\\\\u000a\\ufffd\"");
  CHECK(to_sexp("name", name) == R"~((name "é\"(\\\\x0a\\xff"))~");
}

TEST_CASE("a hash depends on the content and on where its parts divide") {
  CHECK(content_hash({"ab", "c"}) == content_hash({"ab", "c"}));
  CHECK(std::set{content_hash({"ab", "c"}), content_hash({"a", "bc"}), content_hash({"abc"})}.size() == 3);
  CHECK(content_hash({}).size() == 32);
}

TEST_CASE("only a close name is suggested") {
  const std::vector<std::string> names{"softmax", "softplus", "x", "outputs"};
  CHECK(nearest_name("softmx", names) == "softmax");
  CHECK(nearest_name("sotfmax", names) == "softmax");
  CHECK(nearest_name("X", names) == "x");
  CHECK(!nearest_name("y", names));
  CHECK(suggestion_or_choices("output", names) == "; did you mean 'outputs'?");
  CHECK(suggestion_or_choices("banana", names) == "; the choices are softmax, softplus, x and outputs");
}

TEST_CASE("an error shows its line, counts characters and clips what is long") {
  const SourceFile file("g.toml", "a\r\n\té = oops\r\n" + std::string(500, 'x'));
  CHECK(file.annotate({9, 13}, "error", "no") == "g.toml:2:6: error: no\n   é = oops\n       ^~~~");
  CHECK(file.offset_of({2, 6}) == 9);
  CHECK(file.annotate({265, 266}, "note", "far") ==
        "g.toml:3:251: note: far\n  ..." + std::string(200, 'x') + "...\n  " + std::string(103, ' ') + "^");
}

TEST_CASE("a library that is missing, or lacks a symbol, is unavailable") {
  const Scratch scratch;
  const DynamicLibrary math("libm", {"libnothing.so", "libm.so.6"});
  CHECK(math.get<double(double)>("cbrt")(8) == 2);
  CHECK_THAT(scratch.error_of([&] { math.get<void()>("nothing"); }, ExitStatus::Unavailable),
             ContainsSubstring("libm lacks nothing"));
  CHECK_THAT(scratch.error_of([] { return DynamicLibrary("it", {"libnothing.so"}); }, ExitStatus::Unavailable),
             ContainsSubstring("cannot load it: libnothing.so"));
}

TEST_CASE("files name themselves in errors, and a full disk is the machine's fault") {
  const Scratch scratch;
  CHECK(read_file(scratch.write("a", "text")) == "text");
  CHECK(list_folder(scratch.folder()) == std::vector<std::string>{"a"});
  CHECK(scratch.error_of([&] { read_file(scratch / "b"); }) == "cannot open b: No such file or directory");
  CHECK(scratch.error_of([&] { File::open(scratch / "a").read_all(3); }) == "a is larger than the limit of 3 bytes");
  const auto fill = [] { File::open_for_writing("/dev/full", "y.npy").write(0, bytes_of_text("x")); };
  CHECK_THAT(scratch.error_of(fill, ExitStatus::Unavailable), ContainsSubstring("cannot write y.npy: No space left"));
}

const std::vector<std::string> kSet{"a", "b", "c", "d", "e", "f"};

void publish_set(const std::string& folder, const std::string& content) {
  Staging staging(folder);
  for (const std::string& name : kSet) File::create(staging.path_of(name), name).write(0, bytes_of_text(content));
  staging.publish(kSet);
}

TEST_CASE("staged files that are not published leave nothing behind") {
  const Scratch scratch;
  {
    const Staging staging(scratch / "new/deeper");
    write_file(staging.path_of("a"), "text");
  }
  CHECK(list_folder(scratch.folder()).empty());
}

TEST_CASE("only a staging folder of the user's own is finished") {
  const Scratch scratch;
  for (const char* part : {"planted/decided", "planted/new"}) make_folder(scratch / part);
  scratch.write("planted/new/a", "planted");
  scratch.write("a", "mine");
  const std::string staging = scratch / ".tjit-1.staging";
  REQUIRE(symlink("planted", staging.c_str()) == 0);
  finish_publishing(scratch.folder());
  CHECK(read_file(scratch / "a") == "mine");

  remove_tree(staging);
  REQUIRE(rename((scratch / "planted").c_str(), staging.c_str()) == 0);
  finish_publishing(scratch.folder());
  CHECK(read_file(scratch / "a") == "planted");
}

TEST_CASE("a process killed while it publishes leaves one whole set, and the next tidies up") {
  const Scratch scratch;
  scratch.write("other", "kept");
  for (int attempt = 0; attempt < 60; ++attempt) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      for (int round = 0;; ++round) publish_set(scratch.folder(), std::to_string(round));
    }
    usleep(97 * attempt);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    std::set<std::optional<std::string>> contents;
    for (const std::string& name : kSet) contents.insert(try_read_file(scratch / name));
    REQUIRE(contents.size() == 1);
  }
  publish_set(scratch.folder(), "last");
  CHECK(list_folder(scratch.folder()) == std::vector<std::string>{"a", "b", "c", "d", "e", "f", "other"});
  CHECK(read_file(scratch / "a") == "last");
  CHECK(read_file(scratch / "other") == "kept");
}

}  // namespace
}  // namespace tjit
