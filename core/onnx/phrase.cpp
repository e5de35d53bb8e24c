#include "core/onnx/phrase.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/frontend/parser.hpp"
#include "core/library/arithmetic.hpp"
#include "core/library/builtin.hpp"
#include "core/onnx/script.hpp"
#include "core/onnx/shorthands.hpp"

namespace tjit::onnx {
namespace {

/// For operators and functions of plain values, which add nothing to a graph.
class PlainContext final : public Context {
 public:
  explicit PlainContext(Graph& unused) : Context(unused) {}
  NodeId literal(HostTensor /*data*/) override { throw Unsupported("has a list where a number belongs"); }
  HostTensor read(NodeId /*node*/) override { bug("a formula read a tensor"); }
  int replicas() const override { return 1; }
};

Value plainly(auto work) {
  Graph graph;
  PlainContext context(graph);
  return work(context);
}

constexpr std::array<std::string_view, 7> kPlainFunctions{"abs", "int", "len", "maximum", "minimum", "range", "tuple"};

Precedence precedence_of(BinaryOperator op) {
  using enum Precedence;
  // In the order of BinaryOperator, up to the comparisons.
  constexpr std::array kLevels{Sum,     Sum,    Product, Product, Product, Product, Power,
                               Product, BitAnd, BitOr,   BitXor,  Shift,   Shift};
  return op >= BinaryOperator::Equal ? Comparison : kLevels[static_cast<size_t>(op)];
}

Precedence above(Precedence level) { return static_cast<Precedence>(static_cast<int>(level) + 1); }

/// In brackets if it is looser than `least`.
std::string bracketed(const Phrase& phrase, Precedence least) {
  return phrase.precedence < least ? '(' + phrase.text + ')' : phrase.text;
}

std::string listed(const std::vector<Phrase>& phrases) {
  std::string text;
  for (const Phrase& phrase : phrases) text += (text.empty() ? "" : ", ") + phrase.text;
  return text;
}

std::optional<std::vector<Value>> values_of(const std::vector<Phrase>& phrases) {
  std::vector<Value> values;
  for (const Phrase& phrase : phrases) {
    if (!phrase.value) return std::nullopt;
    values.push_back(*phrase.value);
  }
  return values;
}

bool needs_no_escape(char byte) { return byte >= ' ' && byte <= '~' && byte != '\'' && byte != '\\'; }

std::string_view signature_of(std::string_view function) {
  const library::Builtin* builtin = library::find_builtin(function);
  return builtin != nullptr ? builtin->signature : helper_signature(function);
}

bool is_default(std::string_view function, const std::string& keyword_argument) {
  const std::string_view signature = signature_of(function);
  const size_t at = signature.find(' ' + keyword_argument);
  if (at == std::string_view::npos) return false;
  const char next = signature[at + 1 + keyword_argument.size()];
  return next == ',' || next == ')';
}

/// Joins or repeats tuples whose items may be unknown.
std::optional<Phrase> tuple_arithmetic(BinaryOperator op, const Phrase& left, const Phrase& right) {
  if (!left.items) return std::nullopt;
  if (op == BinaryOperator::Add && right.items) return Phrase::tuple(joined(*left.items, *right.items));
  if (op != BinaryOperator::Multiply || !right.integer()) return std::nullopt;
  std::vector<Phrase> items;
  for (int64_t i = 0; i < *right.integer(); ++i) items.insert(items.end(), left.items->begin(), left.items->end());
  return Phrase::tuple(std::move(items));
}

Phrase binary(BinaryOperator op, const Phrase& left, const Phrase& right) {
  using enum BinaryOperator;
  if (std::optional<Phrase> tuple = tuple_arithmetic(op, left, right)) return *std::move(tuple);
  if (left.value && right.value)
    return Phrase::of(plainly([&](Context& context) { return apply(context, op, *left.value, *right.value); }));
  if (op == Equal && left.is_natural && right.integer().value_or(0) < 0) return Phrase::of(false);

  const Precedence level = precedence_of(op);
  const bool groups_left = level != Precedence::Power && level != Precedence::Comparison;
  const bool keeps_sign = op == Add || op == Multiply || op == FloorDivide || op == Modulo;
  return {.text = fmt::format("{} {} {}", bracketed(left, groups_left ? level : above(level)), library::symbol_of(op),
                              bracketed(right, above(level))),
          .precedence = level,
          .is_natural = keeps_sign && left.is_natural && right.is_natural};
}

Phrase unary(UnaryOperator op, const Phrase& operand) {
  if (operand.value) return Phrase::of(plainly([&](Context& context) { return apply(context, op, *operand.value); }));
  constexpr std::array kSymbols{"+", "-", "~", "not "};
  const Precedence level = op == UnaryOperator::Not ? Precedence::Not : Precedence::Sign;
  return {kSymbols[static_cast<size_t>(op)] + bracketed(operand, above(level)), level};
}

Phrase attribute_of(const Phrase& object, const std::string& name) {
  if (name == "dtype" && object.dtype) return Phrase::of(*object.dtype);
  if (name == "shape" && object.shape) return *object.shape;
  if (name == "ndim" && object.shape && object.shape->items) return Phrase::of(std::ssize(*object.shape->items));
  return {.text = bracketed(object, Precedence::Atom) + '.' + name,
          .is_natural = name == "shape" || name == "size" || name == "ndim"};
}

Phrase slice(const std::vector<Phrase>& parts) {
  const auto part = [&](int which) { return parts[which].is_none() ? "" : bracketed(parts[which], Precedence::Or); };
  Phrase result{part(0) + ':' + part(1) + (parts[2].is_none() ? "" : ':' + part(2))};
  if (const auto known = values_of(parts)) result.value = Slice((*known)[0], (*known)[1], (*known)[2]);
  return result;
}

Phrase subscripted(const Phrase& object, const Phrase& index) {
  if (index.text == ":") return object;
  if (!object.items || !index.value) {
    return {.text = fmt::format("{}[{}]", bracketed(object, Precedence::Atom), index.text),
            .is_natural = object.is_natural};
  }
  const Progression positions{.count = std::ssize(*object.items)};
  const Phrase picks =
      Phrase::of(plainly([&](Context& context) { return subscript(context, positions, *index.value); }));
  const auto item = [&](const Phrase& position) { return (*object.items)[position.integer().value()]; };
  if (!picks.items) return item(picks);
  std::vector<Phrase> items;
  std::ranges::transform(*picks.items, std::back_inserter(items), item);
  return Phrase::tuple(std::move(items));
}

class Filler {
 public:
  Filler(const Expression& formula, const Bindings& bindings) : formula_(formula), bindings_(bindings) {}

  Phrase fill(int position) const {
    const Term& term = formula_[position];
    const auto operand = [&](int which) { return fill(term.operands[which]); };
    switch (term.kind) {
      case Term::Kind::Literal: return Phrase::of(term.literal);
      case Term::Kind::Name: return look_up(term.name);
      case Term::Kind::Unary: return unary(term.unary, operand(0));
      case Term::Kind::Binary: return binary(term.binary, operand(0), operand(1));
      case Term::Kind::IsNone: return Phrase::of(operand(0).is_none());
      case Term::Kind::And:
      case Term::Kind::Or: return logical(term);
      case Term::Kind::Conditional: return conditional(term);
      case Term::Kind::Tuple:
      case Term::Kind::List: return Phrase::tuple(items(term));
      case Term::Kind::Slice: return slice(items(term));
      case Term::Kind::Subscript: return subscripted(operand(0), operand(1));
      case Term::Kind::Attribute: return attribute_of(operand(0), term.name);
      case Term::Kind::Keyword: return {term.name + '=' + operand(0).text};
      case Term::Kind::Call: return call(term);
      default: bug("a formula has a construct that cannot be filled");
    }
  }

 private:
  Phrase look_up(const std::string& name) const {
    if (const auto found = bindings_.find(name); found != bindings_.end()) return found->second;
    const std::optional<DType> dtype = library::find_dtype(name);
    return dtype ? Phrase::of(*dtype) : Phrase::name(name);
  }

  Phrase logical(const Term& term) const {
    const bool is_or = term.kind == Term::Kind::Or;
    const Phrase first = fill(term.operands[0]);
    if (first.value) return is_true(*first.value) == is_or ? first : fill(term.operands[1]);
    const Precedence level = is_or ? Precedence::Or : Precedence::And;
    return {bracketed(first, level) + (is_or ? " or " : " and ") + bracketed(fill(term.operands[1]), level), level};
  }

  Phrase conditional(const Term& term) const {
    const Phrase condition = fill(term.operands[0]);
    if (condition.value) return fill(term.operands[is_true(*condition.value) ? 1 : 2]);
    const Phrase chosen = fill(term.operands[1]);
    const Phrase otherwise = fill(term.operands[2]);
    return {fmt::format("{} if {} else {}", bracketed(chosen, Precedence::Or), bracketed(condition, Precedence::Or),
                        otherwise.text),
            Precedence::Conditional};
  }

  /// A shorthand may take a function as `f`.
  std::string callee(const Term& call) const { return call.name == "f" ? look_up("f").text : call.name; }

  /// Only a tuple of known length may be starred.
  std::vector<Phrase> items(const Term& term) const {
    std::vector<Phrase> phrases;
    for (const int position : term.operands) {
      const Term& item = formula_[position];
      if (item.kind == Term::Kind::Starred) {
        phrases = joined(std::move(phrases), fill(item.operands[0]).items.value());
      } else if (Phrase phrase = fill(position);
                 item.kind != Term::Kind::Keyword || !is_default(callee(term), phrase.text)) {
        phrases.push_back(std::move(phrase));
      }
    }
    return phrases;
  }

  Phrase call(const Term& term) const {
    const std::vector<Phrase> arguments = items(term);
    if (std::optional<Phrase> expansion = expand_shorthand(term.name, arguments, bindings_))
      return *std::move(expansion);
    if (term.name == "len" && arguments[0].items) return Phrase::of(std::ssize(*arguments[0].items));
    const std::optional<std::vector<Value>> values = values_of(arguments);
    if (values && std::ranges::count(kPlainFunctions, term.name) > 0)
      return Phrase::of(plainly([&](Context& context) { return library::call_builtin(context, term.name, *values); }));
    return {fmt::format("{}({})", callee(term), listed(arguments))};
  }

  const Expression& formula_;
  const Bindings& bindings_;
};

}  // namespace

Phrase Phrase::name(std::string name, std::optional<DType> dtype) { return {.text = std::move(name), .dtype = dtype}; }

Phrase Phrase::of(const Value& value) {
  if (value.is<Sequence>() || value.is<Progression>()) {
    std::vector<Phrase> items;
    for (const Value& item : library::items_of(value)) items.push_back(of(item));
    return tuple(std::move(items));
  }
  if (value.is<Tensor>()) throw Unsupported("has a list where a number belongs");
  if (value.is<std::string>() && !std::ranges::all_of(*value.as<std::string>(), needs_no_escape))
    throw Unsupported("has an attribute that is not plain text");
  Phrase phrase{.text = to_string(value), .value = value};
  if (phrase.text.starts_with('-')) phrase.precedence = Precedence::Sign;
  phrase.is_natural = value.is<Integer>() && *value.as<Integer>() >= 0;
  return phrase;
}

Phrase Phrase::of(Scalar scalar) {
  const Value exact = library::plain_number(scalar);
  if (scalar.dtype != DType::F32) return of(exact).with_dtype(scalar.dtype);
  // Expressions read floats as f64, and rounding twice might give another f32.
  const double brief = std::strtod(to_string(scalar).c_str(), nullptr);
  return of(Scalar::from_double(DType::F32, brief) == scalar ? brief : exact).with_dtype(scalar.dtype);
}

Phrase Phrase::tuple(std::vector<Phrase> items) {
  Phrase phrase{fmt::format("({}{})", listed(items), items.size() == 1 ? "," : "")};
  if (std::optional<std::vector<Value>> values = values_of(items)) phrase.value = Value::tuple(*std::move(values));
  phrase.is_natural = std::ranges::all_of(items, &Phrase::is_natural);
  phrase.items = std::move(items);
  return phrase;
}

std::optional<int64_t> Phrase::integer() const {
  if (!value || !value->is<Integer>() || !library::fits(*value->as<Integer>(), DType::I64)) return std::nullopt;
  return static_cast<int64_t>(*value->as<Integer>());
}

Phrase Phrase::with_dtype(std::optional<DType> known) const {
  Phrase copy = *this;
  copy.dtype = known;
  return copy;
}

Phrase fill(const Expression& formula, int position, const Bindings& bindings) {
  return Filler(formula, bindings).fill(position);
}

Phrase fill(std::string_view formula, const Bindings& bindings) {
  const Expression& expression = parsed(formula);
  return fill(expression, expression.root(), bindings);
}

const Expression& parsed(std::string_view formula) {
  thread_local std::map<std::string, Expression, std::less<>> known;
  if (const auto found = known.find(formula); found != known.end()) return found->second;
  const SourceFile source("formula", std::string(formula));
  Snippet snippet{source, source.text(), std::vector<uint32_t>(formula.size() + 1)};
  std::iota(snippet.offsets.begin(), snippet.offsets.end(), 0);
  return known.emplace(formula, parse_expression(snippet)).first->second;
}

}  // namespace tjit::onnx
