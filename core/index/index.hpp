#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tjit {

struct Atom;

/// The values from `low` to `high`, both included.
struct Range {
  int64_t low = 0;
  int64_t high = 0;

  bool within(int64_t least, int64_t most) const { return low >= least && high <= most; }
  bool operator==(const Range&) const = default;
};

/// An integer expression over variables with known ranges, kept simplified as constant + sum of factor * atom.
/// Division and remainder round down, and only by positive constants.
class Index {
 public:
  struct Term {
    std::shared_ptr<const Atom> atom;
    int64_t factor;
  };

  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor): numbers are indices
  /// A variable from 0 to `extent` - 1. With only one value it is the constant 0.
  static Index variable(int id, int64_t extent);
  static Index variable(int id, Range range);
  static Index of(const Term& term);

  int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  /// Whether every atom is a variable.
  bool is_affine() const;
  /// The id if this is exactly one variable, else -1.
  int as_variable() const;
  Range range() const;
  uint64_t hash() const;
  /// The number of atoms, were it written out.
  int64_t complexity() const;

  bool uses(int variable) const;
  /// The factor of the term that is just this variable, or 0.
  int64_t factor_of(int variable) const;
  /// Whether the variable occurs nowhere but in that term.
  bool is_linear_in(int variable) const;
  /// Calls `visit` with every atom, inner ones first.
  void for_each_atom(const std::function<void(const Atom&)>& visit) const;

  /// Replaces each variable with what `replacement` gives for it, and simplifies.
  Index substitute(const std::function<Index(const Atom&)>& replacement) const;
  /// Replaces variable `i` with `values[i]`.
  Index substitute(std::span<const Index> values) const;
  Index substitute(int variable, const Index& value) const;
  int64_t evaluate(std::span<const int64_t> values) const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(Index a, int64_t factor);
  friend Index operator-(const Index& a) { return a * -1; }
  friend Index operator-(const Index& a, const Index& b) { return a + -b; }
  friend Index operator/(const Index& a, int64_t divisor);
  friend Index operator%(const Index& a, int64_t divisor);
  friend Index min(const Index& a, const Index& b);
  friend Index max(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b);

 private:
  Index plus(const Index& other) const;
  Index recombined() const;

  int64_t constant_ = 0;
  std::vector<Term> terms_;
};

struct Atom {
  enum class Kind : uint8_t { Variable, Quotient, Remainder, Min, Max };

  Kind kind = Kind::Variable;
  int id = -1;  ///< Of a variable.
  Index left;   ///< The dividend, or the first operand.
  Index right;  ///< The constant divisor, or the second operand.
  Range range;
  uint64_t hash = 0;
  int64_t complexity = 1;
};

using Indices = std::vector<Index>;

/// Variables print as i0, i1 and so on.
std::string to_string(const Index& index);

}  // namespace tjit
