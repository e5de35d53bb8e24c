#include "core/library/plain.hpp"

#include <algorithm>
#include <cmath>
#include <compare>

#include "core/library/conversion.hpp"
#include "core/support/error.hpp"

namespace tjit::library {
namespace {

using enum BinaryOperator;

constexpr int kIntegerBits = 128;

Integer checked(bool overflows, const Integer& result) {
  if (overflows) fail("the result is too large for a plain integer, which has {} bits; use a float", kIntegerBits);
  return result;
}

Integer times(Integer a, Integer b) {
  Integer product = 0;
  return checked(__builtin_mul_overflow(a, b, &product), product);
}

Integer raised(Integer base, Integer exponent) {
  Integer result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = times(result, base);
    if (exponent > 1) base = times(base, base);
  }
  return result;
}

Integer floor_quotient(Integer a, Integer b) {
  if (b == 0 || b == -1) return times(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Integer floor_remainder(Integer a, Integer b) {
  if (b == 0 || b == -1) return 0;
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

double floor_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double floor_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double quotient = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

std::optional<Value> on_floats(BinaryOperator op, double a, double b) {
  switch (op) {
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return a / b;
    case FloorDivide: return floor_quotient(a, b);
    case Modulo: return floor_remainder(a, b);
    case Power: return std::pow(a, b);
    default: return std::nullopt;
  }
}

std::optional<Value> on_integers(BinaryOperator op, Integer a, Integer b) {
  if ((op == ShiftLeft || op == ShiftRight) && b < 0) fail("a shift count cannot be negative, but is {}", b);
  Integer result = 0;
  switch (op) {
    case Add: return checked(__builtin_add_overflow(a, b, &result), result);
    case Subtract: return checked(__builtin_sub_overflow(a, b, &result), result);
    case Multiply: return times(a, b);
    case FloorDivide: return floor_quotient(a, b);
    case Modulo: return floor_remainder(a, b);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return a == 0 ? a : times(a, raised(2, b));
    case ShiftRight: return a >> std::min<Integer>(b, kIntegerBits - 1);
    default: break;
  }
  if (op == Power && b >= 0) return raised(a, b);
  return on_floats(op, static_cast<double>(a), static_cast<double>(b));
}

/// Exact, even between a large integer and a float.
std::partial_ordering compare(const Value& left, const Value& right) {
  const std::optional<Integer> a = integer_of(left);
  const std::optional<Integer> b = integer_of(right);
  if (a && b) return *a <=> *b;
  const std::partial_ordering rounded = number_of(left) <=> number_of(right);
  if ((!a && !b) || std::is_neq(rounded)) return rounded;
  // The float is a whole number, and an Integer unless it is 2^127.
  const double whole = number_of(left);
  if (whole == 0x1p127) return a ? std::partial_ordering::less : std::partial_ordering::greater;
  return a.value_or(static_cast<Integer>(whole)) <=> b.value_or(static_cast<Integer>(whole));
}

std::optional<Value> on_numbers(BinaryOperator op, const Value& left, const Value& right) {
  switch (op) {
    case Equal: return std::is_eq(compare(left, right));
    case NotEqual: return std::is_neq(compare(left, right));
    case Less: return std::is_lt(compare(left, right));
    case LessEqual: return std::is_lteq(compare(left, right));
    case Greater: return std::is_gt(compare(left, right));
    case GreaterEqual: return std::is_gteq(compare(left, right));
    default: break;
  }
  if (left.is<double>() || right.is<double>()) return on_floats(op, number_of(left), number_of(right));
  std::optional<Value> result = on_integers(op, *integer_of(left), *integer_of(right));
  if (left.is<bool>() && right.is<bool>() && (op == And || op == Or || op == Xor)) return is_true(*result);
  return result;
}

std::optional<DType> as_dtype(const Value& value) {
  if (const auto* text = value.as<std::string>()) return find_dtype(*text);
  return value.is<DType>() ? std::optional(*value.as<DType>()) : std::nullopt;
}

/// A tuple equals a list of the same items, so that a shape can be compared with either.
bool are_equal(const Value& left, const Value& right) {
  if (left.is<None>() || right.is<None>()) return left.is<None>() && right.is<None>();
  if (left.is_number() && right.is_number()) return std::is_eq(compare(left, right));
  if (left.is<std::string>() && right.is<std::string>()) return *left.as<std::string>() == *right.as<std::string>();
  if (left.is<DType>() || right.is<DType>()) return as_dtype(left) == as_dtype(right);
  if (left.is<Sequence>() && right.is<Sequence>()) {
    return std::ranges::equal(left.as<Sequence>()->items(), right.as<Sequence>()->items(), are_equal);
  }
  for (const Value* side : {&left, &right}) {
    if (!side->is_number() && !side->is<std::string>() && !side->is<Sequence>()) {
      fail("cannot compare {} with {}", to_string(left), to_string(right));
    }
  }
  return false;
}

Value repeated(const Sequence& sequence, Integer count) {
  const std::vector<Value>& once = sequence.items();
  if (once.empty()) return sequence;
  if (count > Sequence::kMaxItems / std::ssize(once))
    fail("a tuple or list may hold {} items at most", Sequence::kMaxItems);
  std::vector<Value> items;
  for (Integer i = 0; i < count; ++i) items.insert(items.end(), once.begin(), once.end());
  return Sequence(std::move(items), sequence.is_list());
}

}  // namespace

std::optional<Value> apply_plain(BinaryOperator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return on_numbers(op, left, right);
  const bool has_tensor = left.is<Tensor>() || right.is<Tensor>();
  if ((op == Equal || op == NotEqual) && (!has_tensor || left.is<None>() || right.is<None>())) {
    return are_equal(left, right) == (op == Equal);
  }
  const auto* first = left.as<Sequence>();
  const auto* second = right.as<Sequence>();
  if (op == Add && first != nullptr && second != nullptr) {
    return Sequence(joined(first->items(), second->items()), first->is_list());
  }
  if (op == Multiply && first != nullptr && integer_of(right)) return repeated(*first, *integer_of(right));
  if (op == Multiply && second != nullptr && integer_of(left)) return repeated(*second, *integer_of(left));
  return std::nullopt;
}

}  // namespace tjit::library
