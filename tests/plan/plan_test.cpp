#include <algorithm>
#include <random>
#include <set>

#include "core/plan/arrange.hpp"
#include "core/plan/consistency.hpp"
#include "core/plan/describe.hpp"
#include "core/plan/serialise.hpp"
#include "tests/catch.hpp"

namespace tjit::plan {
namespace {

/// A plan with one routine and one kernel, which is long enough to be worth a stream.
struct Sketch {
  Plan plan{.origins = {{}}, .kernels = {{.name = "k", .operations = 1'000'000}}, .routines = {{}}};

  Procedure& routine() { return plan.routines[0]; }

  int buffer(int64_t bytes, Buffer::Role role = Buffer::Role::Temporary) {
    plan.buffers.push_back({.type = {DType::U8, {bytes}}, .role = role});
    return static_cast<int>(plan.buffers.size()) - 1;
  }

  int launch(int written, const std::vector<int>& read) {
    Launch& launch = routine().launches.emplace_back(Launch{KernelCall{}, {{written, 0, true}}});
    for (const int each : read) launch.arguments.push_back({each});
    return written;
  }
};

Sketch random_sketch(unsigned seed) {
  std::mt19937 random(seed);
  Sketch sketch;
  std::vector<int> written{sketch.buffer(64, Buffer::Role::State), sketch.buffer(64, Buffer::Role::State)};
  const auto recent = [&] { return written[written.size() - 1 - random() % std::min<size_t>(written.size(), 9)]; };
  for (int i = 0; i < 60; ++i) {
    const int result = random() % 5 == 0 ? recent() : sketch.buffer(static_cast<int64_t>(random() % 3000));
    written.push_back(sketch.launch(result, {recent(), written[random() % 2]}));
  }
  return sketch;
}

/// For each launch, all that the streams and waits put before it.
std::vector<std::set<int>> predecessors(const std::vector<Launch>& launches) {
  std::vector<std::set<int>> before(launches.size());
  for (int late = 0; late < std::ssize(launches); ++late) {
    for (int early = 0; early < late; ++early) {
      if (launches[early].stream != launches[late].stream && std::ranges::count(launches[late].waits, early) == 0)
        continue;
      before[late].insert(early);
      before[late].insert(before[early].begin(), before[early].end());
    }
  }
  return before;
}

bool overlap(const Plan& plan, int first, int second) {
  const Buffer& a = plan.buffers[first];
  const Buffer& b = plan.buffers[second];
  if (first == second || a.role != Buffer::Role::Temporary || b.role != a.role) return first == second;
  return std::max(a.offset, b.offset) < std::min(a.offset + a.type.bytes(), b.offset + b.type.bytes());
}

/// Counts the pairs of launches that could race, and the temporaries that are written while another in their place
/// lives.
int count_conflicts(const Plan& plan) {
  const std::vector<Launch>& launches = plan.routines[0].launches;
  const std::vector<std::set<int>> before = predecessors(launches);
  std::vector<int> last_use(plan.buffers.size());
  for (int i = 0; i < std::ssize(launches); ++i) {
    for (const Argument& argument : launches[i].arguments) last_use[argument.buffer] = i;
  }
  int conflicts = 0;
  for (int late = 0; late < std::ssize(launches); ++late) {
    for (int early = 0; early < late; ++early) {
      for (const Argument& a : launches[early].arguments) {
        for (const Argument& b : launches[late].arguments) {
          if (!overlap(plan, a.buffer, b.buffer)) continue;
          const bool races = (a.written || b.written) && !before[late].contains(early);
          if (races || (a.buffer != b.buffer && last_use[a.buffer] >= late)) ++conflicts;
        }
      }
    }
  }
  return conflicts;
}

TEST_CASE("streams and shared bytes never let two launches conflict") {
  const int streams = GENERATE(1, 2, 4);
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(streams, seed);
    Sketch sketch = random_sketch(seed);
    assign_streams(sketch.plan, streams);
    place_temporaries(sketch.plan);
    CHECK(count_conflicts(sketch.plan) == 0);
    CHECK(std::ranges::all_of(sketch.plan.buffers, [&](const Buffer& buffer) {
      return buffer.offset % kAlignment == 0 && buffer.offset + buffer.type.bytes() <= sketch.routine().pool_bytes;
    }));
  }
}

TEST_CASE("a chain of 100,000 launches needs two temporaries and one stream") {
  Sketch sketch;
  int value = sketch.buffer(1000, Buffer::Role::Input);
  for (int i = 0; i < 100'000; ++i) value = sketch.launch(sketch.buffer(1000), {value});
  assign_streams(sketch.plan, 2);
  place_temporaries(sketch.plan);
  CHECK(sketch.routine().pool_bytes == 2048);
  CHECK(std::ranges::all_of(sketch.routine().launches, [](const Launch& launch) { return launch.stream == 0; }));
}

TEST_CASE("neighbouring gaps join to hold a larger temporary") {
  Sketch sketch;
  const int left = sketch.launch(sketch.buffer(1024), {});
  const int right = sketch.launch(sketch.buffer(1024), {});
  const int joined = sketch.launch(sketch.buffer(256), {left, right});
  sketch.launch(sketch.buffer(2048), {joined});
  place_temporaries(sketch.plan);
  CHECK(sketch.routine().pool_bytes == 2304);
}

TEST_CASE("two branches take two streams, and one wait joins them") {
  Sketch sketch;
  const int input = sketch.buffer(8, Buffer::Role::Input);
  const int left = sketch.launch(sketch.buffer(8), {input});
  const int right = sketch.launch(sketch.buffer(8), {input});
  sketch.launch(sketch.buffer(8, Buffer::Role::Output), {left, right});
  assign_streams(sketch.plan, 3);
  const std::vector<Launch>& launches = sketch.routine().launches;
  CHECK(launches[1].stream == 1);
  CHECK(launches[1].waits.empty());
  CHECK(launches[2].waits == std::vector{1});
}

TEST_CASE("a temporary that no machine could hold is refused") {
  Sketch sketch;
  sketch.launch(sketch.buffer(INT64_MAX), {});
  CHECK_THROWS_WITH(place_temporaries(sketch.plan), ContainsSubstring("not enough memory"));
}

TEST_CASE("a plan survives serialising, and any damage is noticed") {
  Sketch sketch = random_sketch(1);
  sketch.plan.modules = {{"source", std::string("\0\xff", 2)}};
  sketch.routine().until = 1;
  sketch.routine().launches[1].call = MatmulCall{.m = 2, .n = 3, .k = 4};
  sketch.routine().launches[2].call = AllReduceCall{Reduction::Max};
  sketch.routine().launches[3].call = KernelCall{0, {Scalar::from_double(DType::F32, 1.5)}};
  const std::string bytes = serialise(sketch.plan, "key");

  const std::optional<Plan> read = deserialise(bytes, "key");
  REQUIRE(read);
  CHECK(to_json(describe(*read)) == to_json(describe(sketch.plan)));
  CHECK(read->modules[0].binary == sketch.plan.modules[0].binary);
  CHECK(read->routines[0].until == 1);
  CHECK_FALSE(read->setup.until);

  std::string altered = bytes;
  altered[bytes.size() / 2] ^= 1;
  for (const std::string& damaged : {altered, bytes.substr(0, bytes.size() - 1), std::string()}) {
    CHECK_FALSE(deserialise(damaged, "key"));
  }
  CHECK_FALSE(deserialise(bytes, "another key"));
}

TEST_CASE("bytes that are no plan are refused even with a true checksum") {
  const std::string key = versioned("key");
  const std::string sealed = serialise(random_sketch(1).plan, "key");
  const std::string content(unseal(sealed, key).value());
  CHECK(deserialise(seal(content, key), "key"));
  const std::string endless_list = std::string(8, '\0') + std::string(8, '\xff');
  for (const std::string& forged : {content.substr(0, content.size() - 1), content + '\0', endless_list})
    CHECK_FALSE(deserialise(seal(forged, key), "key"));
}

TEST_CASE("a plan that refers to what is not there is inconsistent") {
  const Program program{.routines = {{"main"}}};
  const Plan sound{.buffers = {{"", {DType::F32, {2}}}},
                   .modules = {{}},
                   .kernels = {{}},
                   .routines = {{.launches = {{KernelCall{0}, {{.buffer = 0, .written = true}}}}}}};
  CHECK(is_consistent(sound, program));
  const std::vector<void (*)(Plan&)> damages{
      [](Plan& plan) { plan.buffers.clear(); },
      [](Plan& plan) { plan.modules.clear(); },
      [](Plan& plan) { plan.kernels.clear(); },
      [](Plan& plan) { plan.routines.clear(); },
      [](Plan& plan) {
        plan.buffers[0].type.shape = {INT64_MAX, 2};
      },
      [](Plan& plan) { plan.buffers[0].role = Buffer::Role::Input; },
      [](Plan& plan) { plan.routines[0].outputs = {0}; },
      [](Plan& plan) { plan.routines[0].launches[0].origins = {7}; },
      [](Plan& plan) { plan.routines[0].launches[0].call = AllReduceCall{}; },
  };
  for (const auto damage : damages) {
    Plan plan = sound;
    damage(plan);
    CHECK_FALSE(is_consistent(plan, program));
  }
}

TEST_CASE("a fingerprint follows the computation, and not the steps or the lines") {
  const auto program_with = [](double constant, int64_t length, int line) {
    Program program;
    program.graph.set_origin(program.graph.add_origin({"y", "graph.toml", line, 1}));
    const NodeId node = program.graph.constant(Scalar::from_double(DType::F32, constant), {length});
    program.routines.push_back({.name = "main", .outputs = {{"y", node}}, .steps = line});
    return program;
  };
  const std::string base = fingerprint(program_with(0.0, 3, 1));
  CHECK(fingerprint(program_with(0.0, 3, 7)) == base);
  CHECK(fingerprint(program_with(-0.0, 3, 1)) != base);
  CHECK(fingerprint(program_with(0.0, 4, 1)) != base);
}

}  // namespace
}  // namespace tjit::plan
