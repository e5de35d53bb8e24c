#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/program.hpp"

namespace tjit {

/// A graph file that the fuzzer is growing or shrinking.
struct Recipe {
  enum class Table : uint8_t { Inputs, Weights, State, Nodes, Outputs };

  struct Entry {
    Table table = Table::Nodes;
    std::string name;
    std::string expression;  ///< For the first three tables, the `init`.
    TensorType type;
    std::string next;
  };

  std::vector<Entry> entries;  ///< Each uses only earlier ones, except in `next`.
  int steps = 1;

  /// Leaves out what no output or state needs.
  Recipe pruned() const;
  std::string text() const;
  /// Nothing if the front end refuses it, or if it is too large for the reference interpreter to be quick.
  std::optional<Program> program() const;
};

/// An expression for seeded values. The plain ones are small multiples of a quarter, whose sums and products are exact.
enum class Flavour : uint8_t { Plain, Dense, Extreme };
std::string values_of(const TensorType& type, Flavour flavour, int seed);

Recipe random_recipe(uint64_t seed);

/// A smaller recipe for which `fails` still holds.
Recipe shrink(Recipe recipe, const std::function<bool(const Program&)>& fails);

}  // namespace tjit
