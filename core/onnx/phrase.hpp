#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/frontend/syntax.hpp"

namespace tjit::onnx {

/// How tightly an expression holds together, from the loosest.
enum class Precedence : uint8_t {
  // clang-format off
  Conditional, Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Sign, Power, Atom,
  // clang-format on
};

/// The text of an expression in the graph language, and what is known of its value before any input is.
struct Phrase {
  std::string text;
  Precedence precedence = Precedence::Atom;
  std::optional<Value> value;
  std::optional<std::vector<Phrase>> items;  ///< Of a tuple whose length is known.
  std::optional<DType> dtype;                ///< Of the ONNX value that it stands for.
  std::shared_ptr<const Phrase> shape;
  bool is_natural = false;  ///< A number that is not negative, or a tuple of them.

  static Phrase none() { return of(None{}); }
  static Phrase name(std::string name, std::optional<DType> dtype = std::nullopt);
  /// None, a number, a string, a dtype, or a tuple of those.
  static Phrase of(const Value& value);
  /// With as few digits as give the same element of its dtype.
  static Phrase of(Scalar scalar);
  static Phrase tuple(std::vector<Phrase> items);

  bool is_none() const { return value && value->is<None>(); }
  /// Nothing unless it is a known integer that fits.
  std::optional<int64_t> integer() const;
  Phrase with_dtype(std::optional<DType> known) const;
};

/// The model asks for something that tjit does not do. The message completes "the operator ...".
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& reason) : Error(ExitStatus::BadInput, reason) {}
};

using Bindings = std::map<std::string, Phrase, std::less<>>;

/// A formula with phrases in the place of its names. Whatever is known by then is worked out: a conditional picks its
/// branch, a shorthand is expanded, and an argument that equals its default is left out.
Phrase fill(std::string_view formula, const Bindings& bindings);
Phrase fill(const Expression& formula, int position, const Bindings& bindings);
/// The syntax tree of one of tjit's own formulas.
const Expression& parsed(std::string_view formula);

}  // namespace tjit::onnx
