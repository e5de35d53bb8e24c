
#include <sys/stat.h>
#include <utime.h>

#include <algorithm>
#include <array>

#include "backends/cpu/team.hpp"
#include "core/runtime/cache.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

/// Adds one to each of its items, and leaves there which thread's scratch memory it was given.
void count_items(void* const* arguments, long begin, long end, char* scratch) {
  for (long item = begin; item < end; ++item) {
    ++static_cast<int*>(arguments[0])[item];
    static_cast<char**>(arguments[1])[item] = scratch;
  }
}

struct Counting {
  explicit Counting(int64_t items) : counts(items), scratches(items) {}
  std::vector<int> counts;
  std::vector<char*> scratches;
  std::array<void*, 2> arguments{counts.data(), scratches.data()};
  std::array<char, 8> scratch{};

  cpu::Task task(double nanoseconds) {
    return {count_items, arguments.data(), std::ssize(counts), nanoseconds, scratch.data(), 1};
  }
};

TEST_CASE("a team does every item exactly once") {
  constexpr int kRounds = 200;
  cpu::Team team(GENERATE(1, 2, 5));
  for (const int64_t items : {1, 2, 3, 7, 64, 1001}) {
    Counting counting(items);
    for (int round = 0; round < kRounds; ++round) team.run(counting.task(round * round * 25));
    CHECK(std::ranges::count(counting.counts, kRounds) == items);
  }
}

TEST_CASE("a small job stays on the caller's thread") {
  cpu::Team team(4);
  Counting counting(1000);
  team.run(counting.task(20'000));
  CHECK(std::ranges::count(counting.scratches, counting.scratch.data()) == 1000);
}

TEST_CASE("a thread that is held up loses the rest of its share to the others") {
  constexpr long kItems = 64;
  std::atomic<long> done{0};
  // Whichever piece holds the first item ends only when every other item is done.
  const auto stall = [](void* const* arguments, long begin, long end, char* /*scratch*/) {
    auto& count = *static_cast<std::atomic<long>*>(arguments[0]);
    count += end - begin;
    while (begin == 0 && count != kItems) std::this_thread::yield();
  };
  void* const argument = &done;
  cpu::Team(2).run({stall, &argument, kItems, 1e9});
  CHECK(done == kItems);
}

TEST_CASE("the cache ignores what others could have written") {
  const Scratch scratch;
  const std::string folder = scratch / "new/cache";
  const Cache cache(folder);
  cache.store("key", "code");
  REQUIRE(cache.find("key") == "code");
  CHECK_FALSE(cache.find("other"));

  const std::string opened = GENERATE(true, false) ? folder : join_path(folder, list_folder(folder).at(0));
  REQUIRE(chmod(opened.c_str(), ACCESSPERMS) == 0);
  CHECK_FALSE(cache.find("key"));
}

TEST_CASE("a cache that cannot be made only misses") {
  const Scratch scratch;
  const Cache cache(scratch.write("file", "") + "/cache");
  cache.store("key", "code");
  CHECK_FALSE(cache.find("key"));
}

TEST_CASE("trimming the cache drops its oldest entries, and nothing else") {
  const Scratch scratch;
  const Cache cache(scratch / "cache", 10);
  cache.store("old", "123456");
  scratch.write("cache/the user's", "a file that is not an entry");
  const utimbuf long_ago{1, 1};
  for (const std::string& name : list_folder(scratch / "cache"))
    utime((scratch / "cache/").append(name).c_str(), &long_ago);
  cache.store("new", "123456");
  cache.store("huge", "12345678901");
  cache.trim();
  CHECK_FALSE(cache.find("old"));
  CHECK(cache.find("new"));
  CHECK(path_exists(scratch / "cache/the user's"));
}

}  // namespace
}  // namespace tjit
