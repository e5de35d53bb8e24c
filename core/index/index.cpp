#include "core/index/index.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/support/math.hpp"

namespace tjit {
namespace {

using Kind = Atom::Kind;

Index from_atom(Atom atom) {
  atom.hash = mix(mix(mix(static_cast<uint64_t>(atom.kind), atom.id), atom.left.hash()), atom.right.hash());
  atom.complexity = 1 + atom.left.complexity() + atom.right.complexity();
  return Index::of({std::make_shared<const Atom>(std::move(atom)), 1});
}

Index compound(Kind kind, const Index& left, const Index& right, Range range) {
  return from_atom({.kind = kind, .left = left, .right = right, .range = range});
}

bool same(const Atom& a, const Atom& b) {
  return &a == &b || (a.hash == b.hash && a.kind == b.kind && a.id == b.id && a.left == b.left && a.right == b.right);
}

/// Variables by id, then the rest in an arbitrary but fixed order.
bool precedes(const Atom& a, const Atom& b) { return std::tie(a.kind, a.id, a.hash) < std::tie(b.kind, b.id, b.hash); }

int64_t saturate(__int128_t value) { return static_cast<int64_t>(std::clamp<__int128_t>(value, INT64_MIN, INT64_MAX)); }

/// index = divisor * whole + rest.
struct Division {
  Index whole;
  Index rest;
  bool is_exact = false;  ///< `rest` is from 0 to divisor - 1, so these are the quotient and the remainder.
};

Division divide_terms(const Index& index, int64_t divisor) {
  Index whole = floor_div(index.constant(), divisor);
  Index rest = floor_mod(index.constant(), divisor);
  for (const auto& [atom, factor] : index.terms()) {
    if (factor % divisor == 0) {
      whole = whole + Index::of({atom, factor / divisor});
    } else {
      rest = rest + Index::of({atom, factor});
    }
  }
  const Range range = rest.range();
  const int64_t quotient = floor_div(range.low, divisor);
  if (quotient != floor_div(range.high, divisor)) return {whole, rest, false};
  return {whole + quotient, rest - quotient * divisor, true};
}

/// A factor of `divisor` by which `index` divides exactly, as 4 does for (4 * i + lane) / 8.
std::optional<std::pair<int64_t, Division>> divide_in_part(const Index& index, int64_t divisor) {
  for (const Index::Term& term : index.terms()) {
    const int64_t part = std::gcd(term.factor, divisor);
    if (part == 1) continue;
    if (Division division = divide_terms(index, part); division.is_exact) return std::pair(part, std::move(division));
  }
  return std::nullopt;
}

const Atom* sole_atom(const Index& index, Kind kind) {
  if (index.terms().size() != 1) return nullptr;
  const auto& [atom, factor] = index.terms()[0];
  return factor == 1 && atom->kind == kind ? atom.get() : nullptr;
}

Index apply(Kind kind, const Index& left, const Index& right) {
  switch (kind) {
    case Kind::Quotient: return left / right.constant();
    case Kind::Remainder: return left % right.constant();
    case Kind::Min: return min(left, right);
    default: return max(left, right);
  }
}

int64_t evaluate_atom(const Atom& atom, std::span<const int64_t> values) {
  if (atom.kind == Kind::Variable) return values[atom.id];
  const int64_t left = atom.left.evaluate(values);
  const int64_t right = atom.right.evaluate(values);
  switch (atom.kind) {
    case Kind::Quotient: return floor_div(left, right);
    case Kind::Remainder: return floor_mod(left, right);
    case Kind::Min: return std::min(left, right);
    default: return std::max(left, right);
  }
}

bool atom_uses(const Atom& atom, int variable) {
  return atom.kind == Kind::Variable ? atom.id == variable : atom.left.uses(variable) || atom.right.uses(variable);
}

std::string to_string(const Atom& atom) {
  if (atom.kind == Kind::Variable) return fmt::format("i{}", atom.id);
  constexpr std::array kNames{"", "div", "mod", "min", "max"};
  return fmt::format("{}({}, {})", kNames[static_cast<size_t>(atom.kind)], to_string(atom.left), to_string(atom.right));
}

}  // namespace

Index Index::variable(int id, int64_t extent) { return variable(id, Range{0, std::max<int64_t>(extent - 1, 0)}); }

Index Index::variable(int id, Range range) {
  return range.low == range.high ? Index(range.low) : from_atom({.id = id, .range = range});
}

Index Index::of(const Term& term) {
  Index index;
  if (term.factor != 0) index.terms_.push_back(term);
  return index;
}

bool Index::is_affine() const { return terms_.empty() || terms_.back().atom->kind == Kind::Variable; }

int Index::as_variable() const {
  const Atom* atom = sole_atom(*this, Kind::Variable);
  return atom != nullptr && constant_ == 0 ? atom->id : -1;
}

Range Index::range() const {
  __int128_t low = constant_;
  __int128_t high = constant_;
  for (const auto& [atom, factor] : terms_) {
    low += __int128_t{factor} * (factor > 0 ? atom->range.low : atom->range.high);
    high += __int128_t{factor} * (factor > 0 ? atom->range.high : atom->range.low);
  }
  return {saturate(low), saturate(high)};
}

uint64_t Index::hash() const {
  uint64_t result = mix(0, constant_);
  for (const auto& [atom, factor] : terms_) result = mix(mix(result, atom->hash), factor);
  return result;
}

int64_t Index::complexity() const {
  int64_t total = 0;
  for (const Term& term : terms_) total += term.atom->complexity;
  return total;
}

bool Index::uses(int variable) const {
  return std::ranges::any_of(terms_, [&](const Term& term) { return atom_uses(*term.atom, variable); });
}

int64_t Index::factor_of(int variable) const {
  const auto found = std::ranges::find(terms_, variable, [](const Term& term) { return term.atom->id; });
  return found == terms_.end() ? 0 : found->factor;
}

bool Index::is_linear_in(int variable) const {
  return std::ranges::none_of(
      terms_, [&](const Term& term) { return term.atom->kind != Kind::Variable && atom_uses(*term.atom, variable); });
}

void Index::for_each_atom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms_) {
    term.atom->left.for_each_atom(visit);
    term.atom->right.for_each_atom(visit);
    visit(*term.atom);
  }
}

Index Index::substitute(const std::function<Index(const Atom&)>& replacement) const {
  Index result = constant_;
  for (const auto& [atom, factor] : terms_) {
    Index value = atom->kind == Kind::Variable
                      ? replacement(*atom)
                      : apply(atom->kind, atom->left.substitute(replacement), atom->right.substitute(replacement));
    result = result.plus(std::move(value) * factor);
  }
  return result.is_affine() ? result : result.recombined();
}

Index Index::substitute(std::span<const Index> values) const {
  return substitute([&](const Atom& atom) { return values[atom.id]; });
}

Index Index::substitute(int variable, const Index& value) const {
  if (!uses(variable)) return *this;
  return substitute(
      [&](const Atom& atom) { return atom.id == variable ? value : Index::variable(atom.id, atom.range); });
}

int64_t Index::evaluate(std::span<const int64_t> values) const {
  int64_t result = constant_;
  for (const auto& [atom, factor] : terms_) result += factor * evaluate_atom(*atom, values);
  return result;
}

Index Index::plus(const Index& other) const {
  Index sum = constant_ + other.constant_;
  sum.terms_.reserve(terms_.size() + other.terms_.size());
  auto mine = terms_.begin();
  for (const Term& term : other.terms_) {
    while (mine != terms_.end() && precedes(*mine->atom, *term.atom)) sum.terms_.push_back(*mine++);
    const bool shared = mine != terms_.end() && same(*mine->atom, *term.atom);
    const int64_t factor = term.factor + (shared ? mine++->factor : 0);
    if (factor != 0) sum.terms_.push_back({term.atom, factor});
  }
  sum.terms_.insert(sum.terms_.end(), mine, terms_.end());
  return sum;
}

/// Joins the digits that a reshape took apart: x % d + d * (x / d) is x, and x % d + d * (x / d % m) is x % (d * m).
Index Index::recombined() const {
  for (const Term& low : terms_) {
    if (low.atom->kind != Kind::Remainder) continue;
    const Index& x = low.atom->left;
    const int64_t divisor = low.atom->right.constant();
    for (const Term& high : terms_) {
      if (high.atom->kind == Kind::Variable || __int128_t{low.factor} * divisor != high.factor) continue;
      const bool wraps = high.atom->kind == Kind::Remainder;
      const int64_t modulus = high.atom->right.constant();
      const Index upper = wraps ? x / divisor % modulus : x / divisor;
      if (upper.is_constant() || !same(*upper.terms_.back().atom, *high.atom)) continue;
      const Index joined = wraps ? x % (divisor * modulus) : x;
      const Index result = plus(-of(low)).plus(upper * -high.factor).plus(joined * low.factor);
      if (result.complexity() < complexity()) return result.recombined();
    }
  }
  return *this;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a.plus(b);
  return sum.is_affine() ? sum : sum.recombined();
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return 0;
  a.constant_ *= factor;
  for (Index::Term& term : a.terms_) term.factor *= factor;
  return a;
}

Index operator/(const Index& a, int64_t divisor) {
  if (divisor == 1) return a;
  const auto [whole, rest, is_exact] = divide_terms(a, divisor);
  if (is_exact) return whole;
  if (const auto part = divide_in_part(rest, divisor)) return whole + part->second.whole / (divisor / part->first);
  if (const Atom* inner = sole_atom(rest, Kind::Quotient)) {
    const int64_t first = inner->right.constant();
    return whole + (inner->left + rest.constant() * first) / (first * divisor);
  }
  if (const Atom* inner = sole_atom(rest, Kind::Remainder); inner != nullptr && rest.constant() == 0) {
    const int64_t modulus = inner->right.constant();
    if (modulus % divisor == 0) return whole + inner->left / divisor % (modulus / divisor);
  }
  const Range range = rest.range();
  return whole +
         compound(Kind::Quotient, rest, divisor, {floor_div(range.low, divisor), floor_div(range.high, divisor)});
}

Index operator%(const Index& a, int64_t divisor) {
  const auto [whole, rest, is_exact] = divide_terms(a, divisor);
  if (is_exact) return rest;
  if (const auto part = divide_in_part(rest, divisor)) {
    return part->second.whole % (divisor / part->first) * part->first + part->second.rest;
  }
  for (const Index::Term& term : rest.terms()) {
    const Atom& inner = *term.atom;
    if (inner.kind == Kind::Remainder && inner.right.constant() % divisor == 0) {
      return rest.plus(-Index::of(term)).plus(inner.left * term.factor) % divisor;
    }
  }
  return compound(Kind::Remainder, rest, divisor, {0, divisor - 1});
}

Index min(const Index& a, const Index& b) {
  const Range gap = (a - b).range();
  if (gap.high <= 0) return a;
  if (gap.low >= 0) return b;
  const Range x = a.range();
  const Range y = b.range();
  return compound(Kind::Min, a, b, {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Index max(const Index& a, const Index& b) {
  const Range gap = (a - b).range();
  if (gap.low >= 0) return a;
  if (gap.high <= 0) return b;
  const Range x = a.range();
  const Range y = b.range();
  // max(a, -a) is a magnitude, which the two ranges alone do not show.
  const int64_t floor = a == -b ? 0 : INT64_MIN;
  return compound(Kind::Max, a, b, {std::max({x.low, y.low, floor}), std::max(x.high, y.high)});
}

bool operator==(const Index& a, const Index& b) {
  return a.constant_ == b.constant_ && std::ranges::equal(a.terms_, b.terms_, [](const auto& x, const auto& y) {
           return x.factor == y.factor && same(*x.atom, *y.atom);
         });
}

std::string to_string(const Index& index) {
  std::string text;
  const auto append = [&](int64_t factor, const std::string& atom) {
    if (factor < 0) text += text.empty() ? "-" : " - ";
    if (factor >= 0 && !text.empty()) text += " + ";
    const uint64_t size = factor < 0 ? -static_cast<uint64_t>(factor) : factor;
    if (size != 1 || atom.empty()) text += fmt::format("{}{}", size, atom.empty() ? "" : "*");
    text += atom;
  };
  for (const auto& [atom, factor] : index.terms()) append(factor, to_string(*atom));
  if (index.constant() != 0 || text.empty()) append(index.constant(), "");
  return text;
}

}  // namespace tjit
