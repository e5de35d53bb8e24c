#include "tests/backends/recipe.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>

#include "core/frontend/load.hpp"
#include "core/support/error.hpp"
#include "core/support/format.hpp"
#include "tests/backends/trial.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

using Table = Recipe::Table;

constexpr int64_t kMostInNode = 600'000;
constexpr int64_t kProductsPerElement = 7;  ///< That take the interpreter about as long.

/// Names and numbers, and each other character on its own.
std::vector<std::string> tokens_of(const std::string& text) {
  const auto is_word = [](char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::vector<std::string> tokens;
  for (const char c : text) {
    if (tokens.empty() || !is_word(c) || !is_word(tokens.back().back())) tokens.emplace_back();
    tokens.back() += c;
  }
  return tokens;
}

bool is_affordable(const Graph& graph, const Routine& routine, int64_t most_elements) {
  const std::vector<bool> is_computed = reachable(graph, roots_of(routine));
  int64_t elements = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph.type(id).size() > kMostInNode) return false;
    if (!is_computed[id]) continue;
    elements += graph.type(id).size();
    const int64_t products = graph[id].is<op::Contract>() ? element_count(label_extents(graph, graph[id])) : 0;
    if (products > kProductsPerElement * most_elements) return false;
  }
  return elements <= most_elements;
}

Recipe without_routine(Recipe recipe, int routine) {
  for (Recipe::Entry& entry : recipe.entries) {
    if (entry.routine != routine) continue;
    if (entry.table == Table::State) entry.table = Table::Inputs;
    if (entry.table == Table::Outputs) entry.table = Table::Nodes;
  }
  return recipe;
}

/// With one length changed wherever it is written.
Recipe resized(Recipe recipe, int64_t from, int64_t to) {
  for (Recipe::Entry& entry : recipe.entries) {
    std::string text;
    for (const std::string& token : tokens_of(entry.expression)) {
      text += token == std::to_string(from) ? std::to_string(to) : token;
    }
    entry.expression = text;
    std::ranges::replace(entry.type.shape, from, to);
  }
  return recipe;
}

/// Each is one step simpler, and the bolder steps come first. Some are not valid graphs.
std::vector<Recipe> simplifications_of(const Recipe& recipe) {
  std::vector<Recipe> candidates;
  const auto changed = [&](size_t i) -> Recipe::Entry& { return candidates.emplace_back(recipe).entries[i]; };
  std::set<int> routines;
  for (const Recipe::Entry& entry : recipe.entries) routines.insert(entry.routine);
  for (const int routine : routines) candidates.push_back(without_routine(recipe, routine));
  std::set<int64_t, std::greater<>> lengths;
  for (size_t i = 0; i < recipe.entries.size(); ++i) {
    const Recipe::Entry& entry = recipe.entries[i];
    lengths.insert(entry.type.shape.begin(), entry.type.shape.end());
    if (entry.table == Table::State) changed(i).table = Table::Inputs;
    if (entry.table == Table::Outputs) changed(i).table = Table::Nodes;
    if (entry.table != Table::Nodes) continue;
    changed(i).table = Table::Outputs;
    candidates.back().entries.resize(i + 1);
  }
  for (size_t i = recipe.entries.size(); i-- > 0;) {
    const Recipe::Entry& entry = recipe.entries[i];
    if (entry.table != Table::Nodes) continue;
    changed(i) = {Table::Inputs, entry.name, values_of(entry.type, Flavour::Plain, static_cast<int>(i)), entry.type};
  }
  for (const int64_t length : lengths) {
    for (const int64_t shorter : std::set<int64_t>{2, length / 2, length - 1 - length / 16}) {
      if (shorter > 1 && shorter < length) candidates.push_back(resized(recipe, length, shorter));
    }
  }
  if (recipe.steps > 1) --candidates.emplace_back(recipe).steps;
  return candidates;
}

}  // namespace

std::string values_of(const TensorType& type, Flavour flavour, int seed) {
  const std::string unit = fmt::format("uniform({}, seed={})", to_string(type.shape), seed);
  const std::string small = fmt::format("astype({} * 17, i32) - 8", unit);
  std::string values;
  if (type.dtype == DType::Bool) {
    values = unit + " < 0.5";
  } else if (!is_float(type.dtype)) {
    values = flavour == Flavour::Plain ? small : fmt::format("astype({} * 1e6, i64) * 6364136223846793005", unit);
  } else if (flavour == Flavour::Extreme) {
    values = fmt::format(
        "concatenate([array([nan, inf, -inf, -0.0, 1e-40, -3e38, 7e4]), arange(-4, 5, 0.125)])"
        "[astype({} * 79, i32)]",
        unit);
  } else {
    values =
        flavour == Flavour::Plain ? fmt::format("({}) / 4", small) : fmt::format("astype({}, f64) * 3.7 - 1.6", unit);
  }
  return fmt::format("astype({}, {})", values, name_of(type.dtype));
}

Recipe Recipe::pruned() const {
  std::set<std::string> used;
  const auto use = [&](const std::string& text) {
    for (const std::string& token : tokens_of(text)) used.insert(token);
  };
  for (const Entry& entry : entries) {
    if (entry.table == Table::State) use(entry.next);
  }
  Recipe kept{.steps = steps};
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (entry->table != Table::Outputs && entry->table != Table::State && !used.contains(entry->name)) continue;
    use(entry->expression);
    kept.entries.insert(kept.entries.begin(), *entry);
  }
  return kept;
}

std::string Recipe::text() const {
  constexpr std::array kTables{"inputs", "weights", "state", "nodes", "outputs"};
  std::array<std::string, kTables.size()> lines;
  struct Names {
    std::string outputs;
    std::string updates;
  };
  std::map<int, Names> routines;
  for (const Entry& entry : entries) {
    std::string value = fmt::format("\"{}\"", entry.expression);
    if (entry.table == Table::State) value += fmt::format(", next = \"{}\"", entry.next);
    if (entry.table < Table::Nodes) value = fmt::format("{{ init = {} }}", value);
    lines[static_cast<size_t>(entry.table)] += fmt::format("{} = {}  # {}\n", entry.name, value, to_string(entry.type));
    if (entry.table == Table::Outputs) routines[entry.routine].outputs += fmt::format("\"{}\", ", entry.name);
    if (entry.table == Table::State) routines[entry.routine].updates += fmt::format("\"{}\", ", entry.name);
  }

  std::string text;
  for (size_t table = 0; table < kTables.size(); ++table) {
    if (!lines[table].empty()) text += fmt::format("[{}]\n{}", kTables[table], lines[table]);
  }
  for (const auto& [number, names] : routines) {
    text += fmt::format("[routines.r{}]\noutputs = [{}]\n", number, names.outputs);
    if (!names.updates.empty()) text += fmt::format("updates = [{}]\nsteps = {}\n", names.updates, steps);
  }
  return text;
}

std::optional<Program> Recipe::program(int64_t most_elements) const {
  static const Scratch scratch;
  try {
    Program program = load_graph(scratch.write("fuzz.toml", text()), {}).program;
    const auto is_quick = [&](const Routine& routine) { return is_affordable(program.graph, routine, most_elements); };
    if (std::ranges::all_of(program.routines, is_quick)) return program;
  } catch (const Error& error) {
    if (error.status() != ExitStatus::BadInput) throw Error(error.status(), error.what() + ("\n" + text()));
  }
  return std::nullopt;
}

Recipe shrink(Recipe recipe, const std::function<bool(const Program&)>& fails) {
  // A step that did not help is seldom worth another try, so each search goes on from where the last one succeeded.
  std::vector<Recipe> candidates = simplifications_of(recipe);
  for (size_t next = 0, misses = 0; misses < candidates.size();) {
    const Recipe candidate = candidates[next % candidates.size()].pruned();
    const std::optional<Program> program = candidate.program();
    if (program && candidate.text() != recipe.text() && fails(*program)) {
      recipe = candidate;
      candidates = simplifications_of(recipe);
      misses = 0;
    } else {
      ++next;
      ++misses;
    }
  }
  return recipe;
}

}  // namespace tjit
