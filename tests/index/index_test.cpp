#include <random>

#include "core/index/index_map.hpp"
#include "core/support/math.hpp"
#include "tests/catch.hpp"

namespace tjit {
namespace {

using Point = std::array<int64_t, 3>;
constexpr Point kExtents{4, 6, 9};

/// An index, and the same arithmetic done on plain numbers with no simplification.
struct Twin {
  Index index;
  std::function<int64_t(const Point&)> plain;
};

Twin random_twin(std::mt19937& random, int depth) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  if (depth == 0) {
    const auto id = static_cast<int>(below(3));
    const int64_t shift = below(3) == 0 ? below(9) - 4 : 0;
    return {Index::variable(id, kExtents[id]) + shift, [=](const Point& at) { return at[id] + shift; }};
  }
  const Twin a = random_twin(random, depth - 1);
  const Twin b = random_twin(random, static_cast<int>(below(depth)));
  const int64_t n = std::array{2, 3, 4, 6, 9, 12, 24}[below(7)];
  switch (below(8)) {
    case 0: return {a.index - b.index, [=](const Point& at) { return a.plain(at) - b.plain(at); }};
    case 1: return {a.index / n, [=](const Point& at) { return floor_div(a.plain(at), n); }};
    case 2: return {a.index % n, [=](const Point& at) { return floor_mod(a.plain(at), n); }};
    case 3: return {min(a.index, b.index), [=](const Point& at) { return std::min(a.plain(at), b.plain(at)); }};
    case 4: return {max(a.index, -a.index), [=](const Point& at) { return std::abs(a.plain(at)); }};
    case 5: return {a.index / n * n + a.index % n, a.plain};
    default: return {a.index * n + b.index, [=](const Point& at) { return a.plain(at) * n + b.plain(at); }};
  }
}

TEST_CASE("a simplified index keeps its values, and stays within its range") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test repeats
  for (int trial = 0; trial < 3000; ++trial) {
    const Twin twin = random_twin(random, 1 + trial % 5);
    const Range range = twin.index.range();
    int wrong = 0;
    for (int64_t number = 0; number < kExtents[0] * kExtents[1] * kExtents[2]; ++number) {
      const Point at{number % kExtents[0], number / kExtents[0] % kExtents[1], number / kExtents[0] / kExtents[1]};
      const int64_t value = twin.plain(at);
      wrong += twin.index.evaluate(at) != value || value < range.low || value > range.high ? 1 : 0;
    }
    INFO("trial " << trial << ": " << to_string(twin.index));
    REQUIRE(wrong == 0);
  }
}

TEST_CASE("ranges remove divisions") {
  const Index block = Index::variable(0, 100);
  const Index lane = Index::variable(1, 16);
  CHECK(to_string((block * 16 + lane) / 16) == "i0");
  CHECK(to_string((block * 16 + lane) % 16) == "i1");
  CHECK(to_string((block * 16 + lane) % 64) == "i1 + 16*mod(i0, 4)");
  CHECK(to_string(block / 5 / 4) == "div(i0, 20)");
  CHECK(to_string(min(lane, 15) - max(lane, 20)) == "i1 - 20");
}

TEST_CASE("a reshape and its inverse cancel") {
  const std::vector<int64_t> shape{6, 10, 14};
  const std::vector<int64_t> other{4, 5, 21, 2};
  const Index position = flatten(axis_variables(shape), shape);
  CHECK(flatten(unflatten(position, other), other) == position);
}

TEST_CASE("a region keeps only the bounds that can fail") {
  const std::vector<int64_t> shape{8};
  const Index i = Index::variable(0, 8);
  CHECK(Region::inside({i}, shape).is_everywhere());
  CHECK(Region::inside({i + 8}, shape).is_empty());
  Region region = Region::inside({i - 1}, shape);
  region.require(i - 3);
  CHECK(to_string(region) == "i0 - 3 >= 0");
}

}  // namespace
}  // namespace tjit
