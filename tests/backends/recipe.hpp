#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/program.hpp"

namespace tjit {

/// A graph file that the fuzzer is growing or shrinking.
struct Recipe {
  static constexpr int64_t kMostElements = 6'000'000;

  enum class Table : uint8_t { Inputs, Weights, State, Nodes, Outputs };

  struct Entry {
    Table table = Table::Nodes;
    std::string name;
    std::string expression;  ///< For the first three tables, the `init`.
    TensorType type;
    std::string next;
    int routine = 0;  ///< That computes this output, or updates this state.
  };

  std::vector<Entry> entries;  ///< Each uses only earlier ones, except in `next`.
  int steps = 1;               ///< Of each routine that updates a state.

  /// Leaves out what no output or state needs.
  Recipe pruned() const;
  std::string text() const;
  /// Nothing if the front end refuses it, or if a step of the reference interpreter would compute more elements.
  std::optional<Program> program(int64_t most_elements = kMostElements) const;
};

/// An expression for seeded values. The plain ones are small multiples of a quarter, whose sums and products are exact.
enum class Flavour : uint8_t { Plain, Dense, Extreme };
std::string values_of(const TensorType& type, Flavour flavour, int seed);

/// Starting the C compiler costs as much as a small graph's kernels do, so several graphs share a file.
constexpr int kGraphsInRecipe = 10;

/// Each of its graphs has its own variables, and one routine or two.
Recipe random_recipe(uint64_t seed);

/// A smaller recipe for which `fails` still holds.
Recipe shrink(Recipe recipe, const std::function<bool(const Program&)>& fails);

}  // namespace tjit
