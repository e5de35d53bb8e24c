// Grows a graph one random expression at a time. The front end decides which of them are valid, and what their types
// are.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "core/support/format.hpp"
#include "core/support/math.hpp"
#include "tests/backends/recipe.hpp"

namespace tjit {
namespace {

using Entry = Recipe::Entry;
using Table = Recipe::Table;

constexpr int64_t kMostInTensor = 280'000;

/// Patterns for expressions, in families that are equally likely. `a|b` in braces is a choice, and `$` and a letter is
/// filled in by Grower::expand, with the same text wherever it recurs.
const std::vector<std::vector<std::string_view>> kFamilies{
    {"{-|~|abs|sign|square|floor|ceil|trunc|round|relu|isnan|isinf|isfinite}($a)", "astype($a, $t)", "astype($a, f32)",
     "bitcast($a, $t)", "clip($a, -1, $k)", "$a {+|-|*|/|//|%|**|>|<<} $k", "$a * 0.3 + step",
     "{nan_to_num|signbit|leaky_relu|reciprocal|logical_not}($a)"},
    {"{exp|tanh|sigmoid|erf|gelu|silu|softplus|sin|cos|arctan|arcsinh|expm1|exp2|sinh|cosh|tan}($a)",
     "{sqrt|rsqrt|log|log2|log10|log1p|arccosh}(abs($a) + 1)", "{sqrt|log|arcsin|arccos|arctanh}($a)"},
    {"$a {+|-|*} $b", "$a * $b + $c", "$b - $a"},
    {"$a {/|//|%|**|&|^|<<|>>|<|<=|==|!=} $b", "{maximum|minimum|fmod|arctan2|logaddexp}($a, $b)",
     "where($a > $b, $c, $a)", "where($b > 0, $a, $k)", "{fmax|fmin|copysign|hypot|logical_xor}($a, $b)"},
    {"transpose($a, $p)", "reshape($a, $r)", "$a$s", "$a$s", "ravel($a)", "expand_dims($a, $x) + zeros($d, dtype=$u)",
     "broadcast_to($a, ($d,) + $a.shape)", "reshape(transpose($a, $p), $r)"},
    {"flip($a, $x)", "roll($a, $k, $x)", "repeat($a, $k, $x)", "tile($a, $k)", "{tril|triu}($a, $k - 2)",
     "diagonal($a)", "pad($a, $k, mode='{constant|edge|reflect|symmetric|wrap}')", "pad($a, ($k, 0))",
     "concatenate([$a, $e], $x)", "concatenate([$e, $a, $a], $x)", "stack([$a, $a + $b], axis=-1)",
     "split($a, 2, $x)[1]"},
    {"$a[1:] + $a[:-1]", "$a[..., 2:] - $a[..., :-2] * $a[..., 1:-1]", "$a + roll($a, {1|-1|2}, $x)",
     "maximum(pad($a, (1, 0)), pad($a, (0, 1)))", "$a[1:-1, 1:-1] - $a[2:, 1:-1] + $a[:-2, 2:] + $a[1:-1, :-2]",
     "($a[1:] - $a[:-1])[1:] + ($a[1:] - $a[:-1])[:-1]", "concatenate([$a[:1], $a[1:] + $a[:-1]])",
     "diff($a, $k, axis=$x)"},
    {"{sum|sum|mean|max|min|prod|any|all|var|logsumexp}($a, axis={$x|$y|None}, keepdims={True|False})",
     "{argmax|argmin}($a, axis=$x)", "sum($a * $b, axis=$y)", "{cumsum|cumsum|cumprod}($a, axis=$x)"},
    {"$a - {max|sum|mean}($a, axis=$x, keepdims=True)", "{softmax|log_softmax}($a, axis=$x)",
     "{layer_norm|rms_norm}($a)", "sum($a, axis=$x) + max($a, axis=$x)", "sum(square($a[..., None] - $m), axis=-2)"},
    {"$a @ $m", "$a @ $m", "$m.T @ $a.mT", "$a @ $a.mT", "$a.mT @ $a", "$a @ $m[:, 0]", "relu($a @ $m + $k)",
     "einsum('...i,ij->j...', $a, $m)", "attention($a, $a + $b, $a, causal={True|False})", "softmax($a @ $m) @ $m.T",
     "{tril|triu}($a @ $a.mT, $k - 2) @ $a", "relu($a @ $m) @ $m.T + $a", "$a * ($a @ $m[:, :1])",
     "softmax(where({tril|triu}(ones_like($a @ $m, dtype=bool), $k - 1), $a @ $m, -inf)) @ $m.T"},
    {"take($a, $i, axis=$x)", "take_along_axis($a, $j, axis=$x)", "dynamic_slice($a, step % $n, 1, axis=$x)",
     "{scatter|scatter_add}($a, $i, take($a + $b, flip($i), axis=$x), axis=$x)", "scatter_add($a, $i, $k, axis=$x)",
     "dynamic_update($a, dynamic_slice($a + $b, 0, $n // 2, axis=$x), step % 2, axis=$x)", "one_hot($j, $d)",
     "take($a, $i * 3, axis=$x, mode='{wrap|clip}')",
     "{scatter|scatter_add}_along_axis($a, $j, take_along_axis($a + $b, flip($j), axis=$x), axis=$x)"},
    {"{sort|argsort}($a, axis=$x)", "topk($a, minimum($d, $n), axis=$x)[{0|1}]",
     "{conv|conv_transpose}($a[None], $w, stride={1|2}, padding={0|1}, dilation={1|1|2})",
     "conv($a, $v, stride={1|2}, padding={0|1|2})", "{max_pool|avg_pool}($a[None], $k, stride={1|2}, padding={0|1})",
     "conv($a[None], $w[:, :1], groups=$a.shape[0], padding={0|1|'same'})",
     "{max_pool|avg_pool}($a[None], {2|3}, stride={1|2|3}, ceil_mode=True, dilation={1|2})",
     "resize($a[None], ($d,) * ($a.ndim - 1), mode='{nearest|linear|cubic}')"},
    {"grad(sum($a * $b), $g)", "grad(sum(square($a)), $g)", "vmap({sum|cumsum|softmax|flip|argmax}, $a)",
     "vmap(matmul, $a, $a.mT)"},
};

class Grower {
 public:
  /// Graphs with different numbers share no name and no routine.
  Grower(uint64_t seed, int number) : random_(mix(seed, number)), number_(number) {}

  Recipe grow() {
    Shape shape;
    for (int rank = pick<int>({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}); rank > 0; --rank) {
      const int64_t extent = length(element_count(shape));
      shape.insert(shape.begin() + below(std::ssize(shape) + 1), extent);
    }
    add_variable({below(2) == 0 ? DType::F32 : dtype(), shape});
    // Faults mostly shrink to a few operations, so most graphs are short.
    for (int64_t wanted = 2 + below(below(5) == 0 ? 17 : 6), attempts = 0; wanted > 0 && attempts < 80; ++attempts) {
      wanted -= try_to_add(pick(pick(kFamilies))) ? 1 : 0;
    }
    finish();
    return recipe_.pruned();
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % std::max<int64_t>(limit, 1)); }
  template <class Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(std::ssize(items))];
  }
  DType dtype() { return kDTypes[below(kDTypes.size())].dtype; }

  /// Mostly short, often beside a vector's or a tile's length, and now and then long, if `others` leaves room.
  int64_t length(int64_t others = 1) {
    if (is_large_ && below(4) != 0) {
      const int64_t most = std::max<int64_t>(kMostInTensor / std::max<int64_t>(others, 1), 1);
      return std::min(most, (32 << below(5)) + pick<int64_t>({0, 0, 0, 4, 12, 1, -1}));
    }
    const int64_t chosen = pick<int64_t>({1 + below(4), 1 + below(9), 1 + below(40), (8 << below(5)) + below(3) - 1,
                                          below(30) == 0 ? 0 : 3, 1 + below(below(3) == 0 ? 70000 : 1100)});
    return chosen * others <= kMostInTensor ? chosen : 1 + below(3);
  }

  std::string add_entry(Table table, std::string expression, TensorType type) {
    std::string name = fmt::format("v{}_{}", number_, recipe_.entries.size());
    recipe_.entries.push_back({table, name, std::move(expression), std::move(type), name, 2 * number_});
    return name;
  }

  std::string add_variable(const TensorType& type) {
    const auto flavour = pick<Flavour>({Flavour::Plain, Flavour::Plain, Flavour::Plain, Flavour::Dense, Flavour::Dense,
                                        below(2) == 0 ? Flavour::Extreme : Flavour::Plain});
    return add_entry(pick<Table>({Table::Inputs, Table::Inputs, Table::Inputs, Table::Weights, Table::State}),
                     values_of(type, flavour, static_cast<int>(below(100))), type);
  }

  std::string add_indices(const Shape& shape, int64_t limit) {
    const DType type = pick<DType>({DType::I32, DType::I64});
    return add_entry(Table::Inputs,
                     fmt::format("astype(uniform({0}, seed={1}) * {2} * 2, {3}) % (2 * {2}) - {2}", to_string(shape),
                                 below(100), limit, name_of(type)),
                     {type, shape});
  }

  /// A value that broadcasts to `type`: an earlier one if it can be, so that the graph is no tree.
  std::string companion(TensorType type) {
    const Entry other = pick(recipe_.entries);
    if (other.type.shape == type.shape || other.type.shape.empty()) return other.name;
    if (below(2) == 0) type.shape.erase(type.shape.begin(), type.shape.begin() + below(type.rank() + 1));
    for (int64_t& extent : type.shape) extent = below(5) == 0 ? 1 : extent;
    if (below(6) == 0) type.dtype = dtype();
    return add_variable(type);
  }

  Shape shuffled_axes(int rank) {
    Shape axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    for (int axis = 1; axis < rank; ++axis) std::swap(axes[axis], axes[below(axis + 1)]);
    return axes;
  }

  Shape factored(int64_t size) {
    Shape shape(1 + below(4), 1);
    for (int64_t factor = 2; size > 1; ++factor) {
      for (; size % factor == 0; size /= factor) shape[below(std::ssize(shape))] *= factor;
    }
    return shape;
  }

  std::string subscript(const Shape& shape) {
    std::vector<std::string> parts;
    for (const int64_t extent : shape) {
      parts.push_back(pick<std::string>({":", ":", "1:", ":-1", "::-1", fmt::format("{}::{}", below(3), 2 + below(2)),
                                         fmt::format("{}:", below(extent)), fmt::to_string(below(extent))}));
    }
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }

  std::string expand(char letter, const Entry& operand, int axis) {
    Shape shape = operand.type.shape;
    if (shape.empty()) shape = {1};
    const int64_t extent = shape[axis];
    const auto variable = [&](Shape own) { return add_variable({operand.type.dtype, std::move(own)}); };
    const auto filters = [&](size_t channel_axis) {
      Shape own{1 + below(20), shape[std::min(channel_axis, shape.size() - 1)]};
      if (channel_axis == 0 && below(2) == 0) own[0] = own[1];
      while (own.size() <= shape.size() - channel_axis) own.push_back(1 + below(3));
      return variable(own);
    };
    switch (letter) {
      case 'a': return operand.name;
      case 'b':
      case 'c': return companion(operand.type);
      case 'd': return fmt::to_string(length(operand.type.size()));
      case 'e': shape[axis] = length(operand.type.size()); return variable(shape);
      case 'g': return pick(recipe_.entries).name;
      case 'i': return add_indices({length(operand.type.size() / std::max<int64_t>(extent, 1))}, extent);
      case 'j': shape[axis] = 1 + below(4); return add_indices(shape, extent);
      case 'k': return fmt::to_string(1 + below(3));
      case 'm': return variable({shape.back(), length(shape.back())});
      case 'n': return fmt::to_string(extent);
      case 'p': return to_string(shuffled_axes(operand.type.rank()));
      case 'r': return to_string(factored(operand.type.size()));
      case 's': return subscript(shape);
      case 't': return std::string(name_of(dtype()));
      case 'u': return std::string(name_of(operand.type.dtype));
      case 'v': return filters(1);
      case 'w': return filters(0);
      case 'x': return fmt::to_string(axis);
      default: {
        const Shape axes = shuffled_axes(operand.type.rank());
        return fmt::format("({},)", fmt::join(axes.begin(), axes.end() - below(operand.type.rank()), ", "));
      }
    }
  }

  std::string choose_alternatives(std::string text) {
    for (size_t open = 0; (open = text.find('{')) != std::string::npos;) {
      const size_t close = text.find('}', open);
      std::vector<std::string> choices(1);
      for (const char c : text.substr(open + 1, close - open - 1)) {
        if (c == '|') choices.emplace_back();
        if (c != '|') choices.back() += c;
      }
      text.replace(open, close - open + 1, pick(choices));
    }
    return text;
  }

  bool try_to_add(std::string_view pattern) {
    const size_t before = recipe_.entries.size();
    const Entry operand = below(4) == 0 ? pick(recipe_.entries) : recipe_.entries.back();
    const auto axis = static_cast<int>(below(operand.type.rank()));
    std::string text = choose_alternatives(std::string(pattern));
    std::map<char, std::string> expansions;
    for (size_t at = 0; (at = text.find('$')) != std::string::npos;) {
      const char letter = text[at + 1];
      if (!expansions.contains(letter)) expansions[letter] = expand(letter, operand, axis);
      text.replace(at, 2, expansions[letter]);
    }

    add_entry(Table::Outputs, text, {});
    const std::optional<Program> program = recipe_.program(Recipe::kMostElements / (is_large_ ? 1 : 6));
    if (!program) {
      recipe_.entries.resize(before);
      return false;
    }
    recipe_.entries.back().type = program->graph.type(program->routines[0].outputs.back().node);
    return true;
  }

  /// Most values stay inside the graph, where they can fuse, and a few are outputs of a second routine. Each state
  /// takes the last value of its shape.
  void finish() {
    for (Entry& entry : recipe_.entries) {
      if (entry.table == Table::Outputs && &entry != &recipe_.entries.back()) {
        if (below(5) != 0) entry.table = Table::Nodes;
        if (below(4) == 0) ++entry.routine;
      }
      if (entry.table != Table::State) continue;
      for (const Entry& value : recipe_.entries) {
        if (value.type.shape != entry.type.shape) continue;
        entry.next = fmt::format("astype({}, {})", value.name, name_of(entry.type.dtype));
      }
    }
  }

  std::mt19937_64 random_;
  int number_;
  bool is_large_ = below(16) == 0;  ///< Some schedules are only for large tensors.
  Recipe recipe_;
};

}  // namespace

Recipe random_recipe(uint64_t seed) {
  Recipe all{.steps = 2};
  for (int number = 0; number < kGraphsInRecipe; ++number)
    std::ranges::move(Grower(seed, number).grow().entries, std::back_inserter(all.entries));
  return all;
}

}  // namespace tjit
