// Random graphs, each on one variant. For a long run, set $TJIT_FUZZ_COUNT, and $TJIT_FUZZ_SEED for the first seed.

#include <cstdio>
#include <map>

#include "core/support/environment.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "tests/backends/recipe.hpp"
#include "tests/backends/trial.hpp"
#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

/// Nothing if the graph is at fault: shrinking can put an index out of range.
std::optional<Trial> trial_of(const std::optional<Program>& program) {
  try {
    if (program) return Trial(*program);
  } catch (const Error& error) {
    if (error.status() != ExitStatus::BadInput) throw;
  }
  return std::nullopt;
}

std::string shrunk_report(const Recipe& recipe, const Variant& variant) {
  const Recipe small = shrink(recipe, [&](const Program& program) {
    const std::optional<Trial> trial = trial_of(program);
    return trial && !trial->faults(variant).empty();
  });
  return small.text() + Trial(*small.program()).faults(variant);
}

/// Seeds take turns among the variants. The C compiler takes most of the time, and half as long with -Og, so only every
/// third round has the flags that users get.
Variant variant_for(uint64_t seed, const Scratch& scratch) {
  Variant variant = variants()[seed % variants().size()];
  variant.options.cache = Cache(scratch / "cache");
  variant.has_one_core = variant.options.link.threads == 0;
  if (seed / variants().size() % 3 == 0 || variant.name.starts_with("cuda")) return variant;
  const std::string compiler = variant.compiler.empty() ? environment_variable("CC", "cc") : variant.compiler;
  variant.compiler = "sh " + scratch.write("cc", fmt::format(R"(exec {} "$@" -Og)", compiler));
  variant.name += " (-Og)";
  return variant;
}

TEST_CASE("random graphs agree with the reference interpreter on every backend", "[.][fuzz]") {
  const uint64_t first = std::stoull(environment_variable("TJIT_FUZZ_SEED", "0"));
  const int count = std::stoi(environment_variable("TJIT_FUZZ_COUNT", "24"));
  REQUIRE(!variants().empty());
  std::map<std::string, int> tried;
  double checked = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const Recipe recipe = random_recipe(seed);
    const std::optional<Trial> trial = trial_of(recipe.program());
    if (!trial) continue;
    const Scratch scratch;
    const Variant variant = variant_for(seed, scratch);
    tried[variant.name] += kGraphsInRecipe;
    checked += trial->checked_share();
    if (trial->faults(variant).empty()) continue;
    // Catch2 would wrap the graph's lines.
    fmt::print("seed {} on {}, shrunk:\n{}", seed, variant.name, shrunk_report(recipe, variant));
    std::fflush(stdout);
    FAIL_CHECK("seed " << seed << " fails");
  }
  for (const auto& [name, graphs] : tried) fmt::print("{} graphs on {}\n", graphs, name);
  // Agreement means little if most results are too ill-conditioned to compare.
  fmt::print("{:.0f}% of the results were compared closely\n", 100 * checked / count);
  CHECK(checked > 0.7 * count - 1);
}

TEST_CASE("shrinking keeps only what a failure needs") {
  const auto has_long_scan = [](const Program& program) {
    for (NodeId id = 0; id < program.graph.size(); ++id) {
      if (program.graph[id].is<op::Scan>() && program.graph.type(id).size() >= 10) return true;
    }
    return false;
  };
  const TensorType type{DType::F32, {500}};
  const Recipe recipe{{
      {Recipe::Table::State, "a", values_of(type, Flavour::Dense, 1), type, "d"},
      {Recipe::Table::Nodes, "b", "exp(a)", type},
      {Recipe::Table::Nodes, "c", "cumsum(b)", type},
      {Recipe::Table::Outputs, "d", "c + a", type},
  }};
  const Recipe small = shrink(recipe, has_long_scan);
  REQUIRE(small.entries.size() == 2);
  CHECK(small.entries[0].type.shape == Shape{10});
  CHECK(small.entries[1].expression == "cumsum(b)");
}

}  // namespace
}  // namespace tjit
