#include "core/library/einsum.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cctype>
#include <limits>
#include <optional>
#include <string>

#include "core/support/error.hpp"
#include "core/support/find_position.hpp"

namespace tjit::library {
namespace {

// A letter's label is its character code. The axes under "..." have the labels below 'A', aligned at their last.
constexpr int kLabelCount = 128;
constexpr int kEllipsisEnd = 'A';
/// Every order is tried for this many operands. More are first merged greedily.
constexpr size_t kMaxExhaustive = 10;
constexpr size_t kMaxOperands = 500;

using Labels = std::bitset<kLabelCount>;
using Extents = std::array<int64_t, kLabelCount>;

struct Factor {
  Tensor tensor;
  Axes labels;
};

Labels set_of(const Axes& labels) {
  Labels set;
  for (const int label : labels) set.set(label);
  return set;
}

/// The labels of one term, in which "..." stands for `hidden(number of letters)` axes.
Axes parse_term(std::string_view term, const std::function<int(int)>& hidden) {
  const size_t dots = term.find("...");
  Axes labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (dots != std::string_view::npos && i >= dots && i < dots + 3) continue;
    if (std::isalpha(static_cast<unsigned char>(term[i])) == 0) {
      fail("the einsum term '{}' may hold only letters and one '...'", term);
    }
    labels.push_back(term[i]);
  }
  if (dots == std::string_view::npos) return labels;
  const int count = std::max(hidden(static_cast<int>(labels.size())), 0);
  const Axes unnamed = axes_from(kEllipsisEnd - count, count);
  labels.insert(labels.begin() + static_cast<ptrdiff_t>(dots), unnamed.begin(), unnamed.end());
  return labels;
}

std::vector<Factor> parse_operands(std::string_view terms, const std::vector<Tensor>& operands) {
  if (const auto count = std::ranges::count(terms, ',') + 1; count != std::ssize(operands)) {
    fail("the einsum subscripts '{}' name {} operands, but there are {}", terms, count, operands.size());
  }
  std::vector<Factor> factors;
  for (const Tensor operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    factors.push_back({operand, parse_term(term, [&](int letters) { return operand.rank() - letters; })});
    if (std::ssize(factors.back().labels) != operand.rank()) {
      fail("the einsum term '{}' does not match the axes of {}", term, to_string(operand.type()));
    }
  }
  return factors;
}

/// With no term for it, the result has the axes under "...", then the letters that occur once, in order.
Axes parse_result(std::optional<std::string_view> term, const std::vector<Factor>& factors) {
  std::array<int, kLabelCount> uses{};
  for (const Factor& factor : factors) {
    for (const int label : factor.labels) ++uses[label];
  }
  if (!term) {
    Axes labels = axes_from(0, kLabelCount);
    std::erase_if(labels, [&](int label) { return label < kEllipsisEnd ? uses[label] == 0 : uses[label] != 1; });
    return labels;
  }
  const auto hidden = std::count_if(uses.begin(), uses.begin() + kEllipsisEnd, [](int count) { return count > 0; });
  Axes labels = parse_term(*term, [&](int) { return static_cast<int>(hidden); });
  for (const int label : labels) {
    if (uses[label] == 0) fail("the einsum result has '{}', which no operand has", static_cast<char>(label));
  }
  if (set_of(labels).count() != labels.size()) fail("the einsum result '{}' repeats a letter", *term);
  return labels;
}

/// An axis of length 1 is broadcast to the length that its label has on other operands.
Extents extents_of(const std::vector<Factor>& factors) {
  Extents extents;
  extents.fill(1);
  for (const auto& [tensor, labels] : factors) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const int label = labels[axis];
      const int64_t on_operand = tensor.extent(find_position(labels, label));
      const int64_t length = tensor.extent(axis);
      if (extents[label] == 1) extents[label] = on_operand;
      if (length == on_operand && (length == 1 || length == extents[label])) continue;
      fail("einsum's '{}' has length {} in {}, but {} elsewhere",
           label < kEllipsisEnd ? "..." : std::string(1, static_cast<char>(label)), length, to_string(tensor.type()),
           length == on_operand ? extents[label] : on_operand);
    }
  }
  return extents;
}

/// With each label once, which takes diagonals, and without the axes that are broadcast.
Factor normalised(const Factor& factor, const Extents& extents) {
  Axes labels;
  Shape shape;
  Indices indices;
  for (int axis = 0; axis < factor.tensor.rank(); ++axis) {
    const int label = factor.labels[axis];
    const int place = find_position(labels, label);
    if (place == std::ssize(labels) && factor.tensor.extent(axis) == extents[label]) {
      labels.push_back(label);
      shape.push_back(extents[label]);
    }
    indices.push_back(Index::variable(place, factor.tensor.extent(axis)));
  }
  return labels == factor.labels ? factor : Factor{view(factor.tensor, shape, indices), labels};
}

Factor summed_down_to(const Factor& factor, const Labels& kept) {
  Axes summed = axes_from(0, factor.tensor.rank());
  std::erase_if(summed, [&](int axis) { return kept[factor.labels[axis]]; });
  return {reduced(Reduction::Sum, factor.tensor, summed),
          picked(factor.labels, other_axes(summed, factor.tensor.rank()))};
}

/// Contracts factors in pairs. A pair costs its number of multiply-adds.
class Contraction {
 public:
  Contraction(std::vector<Factor> factors, const Extents& extents, Axes result)
      : factors_(std::move(factors)), extents_(extents), result_(std::move(result)) {
    std::erase_if(long_labels_, [&](int label) { return extents[label] == 1; });
  }

  Tensor run() {
    for (size_t i = 0; i < factors_.size(); ++i) factors_[i] = summed_down_to(factors_[i], needed_without(i, i));
    while (factors_.size() > kMaxExhaustive) merge_cheapest_pair();
    choose_splits();
    const Factor whole = product_of(all_factors());
    Axes order;
    for (const int label : result_) order.push_back(find_position(whole.labels, label));
    return permuted(whole.tensor, order);
  }

 private:
  /// A set of factors, as bits.
  using Subset = uint32_t;

  Subset all_factors() const { return (Subset{1} << factors_.size()) - 1; }

  double size_of(const Labels& labels) const {
    double size = 1;
    for (const int label : long_labels_) size *= labels[label] ? static_cast<double>(extents_[label]) : 1;
    return size;
  }

  /// The labels of the result and of the other factors.
  Labels needed_without(size_t first, size_t second) const {
    Labels needed = set_of(result_);
    for (size_t i = 0; i < factors_.size(); ++i) {
      if (i != first && i != second) needed |= set_of(factors_[i].labels);
    }
    return needed;
  }

  /// Of the pairs that share a label, if any do, merges the cheapest.
  void merge_cheapest_pair() {
    std::vector<Labels> sets;
    for (const Factor& factor : factors_) sets.push_back(set_of(factor.labels));
    std::tuple best{true, std::numeric_limits<double>::infinity(), size_t{0}, size_t{1}};
    for (size_t i = 0; i < sets.size(); ++i) {
      for (size_t j = i + 1; j < sets.size(); ++j) {
        const bool is_outer = (sets[i] & sets[j]).none();
        if (!is_outer || std::get<0>(best)) best = std::min(best, {is_outer, size_of(sets[i] | sets[j]), i, j});
      }
    }
    const auto [is_outer, cost, i, j] = best;
    factors_[i] = merged(factors_[i], factors_[j], needed_without(i, j));
    factors_.erase(factors_.begin() + static_cast<ptrdiff_t>(j));
  }

  /// Finds the cheapest way to part each subset in two, from the small subsets up.
  void choose_splits() {
    const Subset all = all_factors();
    std::vector<Labels> inside(all + 1);
    for (Subset set = 1; set <= all; ++set) {
      inside[set] = inside[set & (set - 1)] | set_of(factors_[std::countr_zero(set)].labels);
    }
    std::vector<double> costs(all + 1);
    kept_.resize(all + 1);
    splits_.resize(all + 1);
    for (Subset set = 1; set <= all; ++set) {
      kept_[set] = inside[set] & (inside[all ^ set] | set_of(result_));
      for (Subset part = (set - 1) & set; part > (set ^ part); part = (part - 1) & set) {
        const double cost = costs[part] + costs[set ^ part] + size_of(kept_[part] | kept_[set ^ part]);
        if (splits_[set] != 0 && cost >= costs[set]) continue;
        costs[set] = cost;
        splits_[set] = part;
      }
    }
  }

  Factor product_of(Subset set) const {
    if (std::has_single_bit(set)) return factors_[std::countr_zero(set)];
    const Factor first = product_of(set ^ splits_[set]);
    const Factor second = product_of(splits_[set]);
    if (set != all_factors()) return merged(first, second, kept_[set]);
    return {contracted(first.tensor, first.labels, second.tensor, second.labels, result_), result_};
  }

  /// An intermediate product: shared axes first, and last a long one, along which it is computed in vectors.
  Factor merged(const Factor& a, const Factor& b, const Labels& kept) const {
    constexpr int64_t kLongEnough = 16;
    const Labels in_a = set_of(a.labels);
    const Labels in_b = set_of(b.labels);
    Axes only_in_b = b.labels;
    std::erase_if(only_in_b, [&](int label) { return in_a[label]; });
    Axes labels = joined(a.labels, only_in_b);
    std::erase_if(labels, [&](int label) { return !kept[label]; });
    // An operand's last axis is read in order, which matters the more the larger the operand is.
    const auto merit = [&](int label) {
      const auto weight = [&](const Factor& x) {
        return !x.labels.empty() && x.labels.back() == label ? x.tensor.size() : 0;
      };
      return std::tuple(std::min(extents_[label], kLongEnough), std::max(weight(a), weight(b)), extents_[label]);
    };
    if (!labels.empty()) {
      const int last = *std::ranges::max_element(labels, {}, merit);
      enum Place : uint8_t { kShared, kOfTheOtherOperand, kBesideTheLast, kLast };
      const auto rank_of = [&](int label) {
        if (label == last) return kLast;
        if (in_a[label] && in_b[label]) return kShared;
        return in_a[label] == in_a[last] ? kBesideTheLast : kOfTheOtherOperand;
      };
      std::ranges::stable_sort(labels, {}, rank_of);
    }
    return {contracted(a.tensor, a.labels, b.tensor, b.labels, labels), labels};
  }

  std::vector<Factor> factors_;
  Extents extents_;
  Axes result_;
  Axes long_labels_ = axes_from(0, kLabelCount);
  std::vector<Labels> kept_;    ///< For each subset, the labels of its product.
  std::vector<Subset> splits_;  ///< For each subset, the second of its two parts.
};

}  // namespace

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
  if (operands.size() > kMaxOperands) fail("einsum takes {} operands at most", kMaxOperands);
  std::string compact(subscripts);
  std::erase(compact, ' ');
  const std::string_view text = compact;
  const size_t arrow = text.find("->");
  std::vector<Factor> factors = parse_operands(text.substr(0, arrow), operands);
  const Axes result =
      parse_result(arrow == std::string_view::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), factors);
  const Extents extents = extents_of(factors);
  for (Factor& factor : factors) factor = normalised({widened(factor.tensor), factor.labels}, extents);
  return cast(Contraction(std::move(factors), extents, result).run(), operands[0].dtype());
}

}  // namespace tjit::library
