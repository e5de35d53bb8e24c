// How steps and their data reach the GPU: branches, early starts, gates and staged copies.

#include <numeric>
#include <random>
#include <set>

#include "backends/cuda/branches.hpp"
#include "tests/catch.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/gpu/run_graph.hpp"

namespace tjit {
namespace {

/// Launches that each read some bytes of one array and write others.
struct Sketch {
  std::array<std::byte, 64> memory{};
  plan::Launch reads_then_writes{.arguments = {{}, {.written = true}}};
  std::vector<driver::BoundLaunch> launches;

  void add(size_t read, size_t written, size_t length = 1) {
    launches.push_back({&reads_then_writes, {}, {{&memory[read], length}, {&memory[written], length}}});
  }
};

bool counts_from(int64_t first, const HostTensor& tensor) {
  for (int64_t i = 0; i < tensor.type().size(); ++i) {
    if (tensor.at(i).as_int() != first + i) return false;
  }
  return true;
}

TEST_CASE("independent launches take branches of their own, and a chain keeps to one") {
  Sketch sketch;
  for (const auto& [read, written] : {std::pair(0, 1), {1, 2}, {1, 3}, {3, 4}, {2, 4}}) sketch.add(read, written);
  const std::vector<cuda::Place> places = cuda::place_on_branches(sketch.launches, 4);
  std::vector<int> branches(places.size());
  std::ranges::transform(places, branches.begin(), &cuda::Place::branch);
  CHECK(branches == std::vector{0, 0, 1, 1, 1});
  CHECK(places[2].waits == std::vector{0});
  CHECK(places[3].waits.empty());
  CHECK(places[4].waits == std::vector{1});
}

TEST_CASE("branches keep every two launches in order if one writes what the other uses") {
  std::mt19937 random(GENERATE(range(0, 10)));
  Sketch sketch;
  for (int i = 0; i < 100; ++i) sketch.add(random() % 63, random() % 63, 2);
  const std::vector<cuda::Place> places = cuda::place_on_branches(sketch.launches, GENERATE(1, 2, 4));

  const auto meet = [](std::span<const std::byte> a, std::span<const std::byte> b) {
    return std::abs(a.data() - b.data()) < 2;
  };
  std::vector<std::set<int>> ancestors(places.size());
  int unordered = 0;
  for (int later = 0; later < std::ssize(places); ++later) {
    const auto& own = sketch.launches[later].buffers;
    for (int earlier = later - 1; earlier >= 0; --earlier) {
      if (places[earlier].branch == places[later].branch || std::ranges::count(places[later].waits, earlier) > 0) {
        ancestors[later].insert(ancestors[earlier].begin(), ancestors[earlier].end());
        ancestors[later].insert(earlier);
      }
      const auto& other = sketch.launches[earlier].buffers;
      const bool conflicts = meet(own[0], other[1]) || meet(own[1], other[0]) || meet(own[1], other[1]);
      if (conflicts && !ancestors[later].contains(earlier)) ++unordered;
    }
  }
  CHECK(unordered == 0);
}

TEST_CASE("each kernel of a long chain sees all that the one before wrote", "[steps]") {
  const bool is_standin = Bench().is_standin();
  const int length = GENERATE_COPY(1000, is_standin ? 3000 : 300'000);
  const int steps = is_standin ? 2 : 2000;
  // Each turn needs all of the last one, so it is a kernel of its own. It adds one to every element.
  const Results results = run_graph(fmt::format(R"~(
[functions]
"turn(v, i)" = "flip(v) + (max(v) - min(v)) // (len(v) - 1)"
[state]
x = {{ init = "arange({})", next = "fold(turn, x, range(6))" }}
)~",
                                                length),
                                    {.runs = {{0, steps}}});
  CHECK(counts_from(int64_t{6} * steps, results.at("x")));
}

TEST_CASE("a step of one kernel sees all that the step before wrote", "[steps]") {
  const int steps = Bench().is_standin() ? 4 : 20'000;
  const Results results =
      run_graph("[state]\nx = { init = 'arange(100000)', next = 'flip(x) + 1' }", {.runs = {{0, steps}}});
  CHECK(counts_from(steps, results.at("x")));
}

TEST_CASE("a routine that is queued past its until ends as if the host had looked after each step", "[steps]") {
  const int last = GENERATE(0, 1, 2, 3, 4, 5, 20, 21);
  // `turned` trades buffers at each step, and the product is cuBLASLt's.
  const Results results = run_graph(fmt::format(R"~(
[inputs]
last = {{ type = "i64[]", init = {} }}
[state]
turned = {{ init = "arange(100)", next = "roll(turned, 1)" }}
grown = {{ init = "zeros([{}] * 2)", next = "grown @ eye(len(grown)) + 1" }}
[outputs]
taken = "step + 1"
[routines.first]
outputs = ["taken"]
updates = ["turned", "grown"]
until = "step >= last"
[routines.second]
updates = ["turned"]
until = "step == 2"
)~",
                                                last, last == 1 ? 416 : 2),
                                    {.generate = {.allow_tf32 = true}, .runs = {{0, 1'000'000}, {1, 1'000'000}}});
  CHECK(results.at("taken").at(0).as_int() == last + 1);
  CHECK(results.at("grown").at(0).as_double() == last + 1);
  CHECK(results.at("turned").at(last + 1 + 3).as_int() == 0);
}

TEST_CASE("large copies of pageable memory arrive whole, and in order with the queue's other work") {
  Bench bench;
  for (const int count : {9'000'001, 262'145, 1'300'000}) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), count);
    const driver::Address data = bench.upload(values);
    bench.queue->fill(data.pointer + int64_t{4} * (count - 1), 7, 4, 1);
    values.back() = 7;
    CHECK((bench.download(data, count) == values));
  }
}

}  // namespace
}  // namespace tjit
