#include <array>

#include "core/library/arithmetic.hpp"
#include "core/library/builtin.hpp"
#include "core/library/plain.hpp"
#include "core/library/products.hpp"
#include "core/support/text.hpp"

namespace tjit::library {
namespace {

using enum BinaryOperator;

template <BinaryOperator kOp>
Value binary(Call& call) {
  // Unlike the operator, the function takes lists as arrays.
  const auto operand = [&](std::string_view name) {
    return call[name].is<Sequence>() ? call.tensor(name) : call[name];
  };
  return apply(call.context(), kOp, operand("x1"), operand("x2"));
}

template <UnaryOperator kOp>
Value unary(Call& call) {
  return apply(call.context(), kOp, call["x"].is<Sequence>() ? call.tensor("x") : call["x"]);
}

constexpr auto kRows = std::to_array<Builtin>({
    {"add(x1, x2)", "`x1 + x2`", binary<Add>},
    {"subtract(x1, x2)", "`x1 - x2`", binary<Subtract>},
    {"multiply(x1, x2)", "`x1 * x2`", binary<Multiply>},
    {"divide(x1, x2)", "`x1 / x2`", binary<Divide>, "true_divide"},
    {"floor_divide(x1, x2)", "`x1 // x2`", binary<FloorDivide>},
    {"remainder(x1, x2)", "`x1 % x2`, which has the sign of `x2`", binary<Modulo>, "mod"},
    {"power(x1, x2)", "`x1 ** x2`", binary<Power>, "pow"},
    {"negative(x)", "`-x`", unary<UnaryOperator::Minus>},
    {"positive(x)", "`+x`", unary<UnaryOperator::Plus>},
    {"invert(x)", "`~x`", unary<UnaryOperator::Invert>, "bitwise_not"},
    {"bitwise_and(x1, x2)", "`x1 & x2`", binary<And>},
    {"bitwise_or(x1, x2)", "`x1 | x2`", binary<Or>},
    {"bitwise_xor(x1, x2)", "`x1 ^ x2`", binary<Xor>},
    {"left_shift(x1, x2)", "`x1 << x2`", binary<ShiftLeft>},
    {"right_shift(x1, x2)", "`x1 >> x2`", binary<ShiftRight>},
    {"equal(x1, x2)", "`x1 == x2`", binary<Equal>},
    {"not_equal(x1, x2)", "`x1 != x2`", binary<NotEqual>},
    {"less(x1, x2)", "`x1 < x2`", binary<Less>},
    {"less_equal(x1, x2)", "`x1 <= x2`", binary<LessEqual>},
    {"greater(x1, x2)", "`x1 > x2`", binary<Greater>},
    {"greater_equal(x1, x2)", "`x1 >= x2`", binary<GreaterEqual>},
});

bool is_array(const Value& value) {
  return value.is_number() || value.is<Tensor>() || value.is<Sequence>() || value.is<Progression>();
}

Value negated(const Value& operand) {
  if (operand.is<double>()) return -*operand.as<double>();
  if (operand.is_number()) return *apply_plain(Subtract, 0, operand);
  if (operand.as<Tensor>()->dtype() == DType::Bool) fail("a bool tensor cannot be negated; use ~, or astype");
  return -*operand.as<Tensor>();
}

Value inverted(const Value& operand) {
  if (is_float(own_dtype(operand))) fail("~ needs integers or bool, but got {}", to_string(operand));
  if (operand.is<bool>()) return !*operand.as<bool>();
  return operand.is<Integer>() ? Value(~*operand.as<Integer>()) : ~*operand.as<Tensor>();
}

}  // namespace

Builtins operator_functions() { return kRows; }

}  // namespace tjit::library

namespace tjit {

using namespace library;

Value apply(Context& /*context*/, UnaryOperator op, const Value& operand) {
  if (op == UnaryOperator::Not) return !is_true(operand);
  if (!operand.is_number() && !operand.is<Tensor>()) {
    fail("expected a tensor or a number, but got {}", to_string(operand));
  }
  if (op == UnaryOperator::Plus) return operand;
  return op == UnaryOperator::Minus ? negated(operand) : inverted(operand);
}

Value apply(Context& context, BinaryOperator op, const Value& left, const Value& right) {
  if (std::optional<Value> result = apply_plain(op, left, right)) return *std::move(result);
  if (!is_array(left) || !is_array(right)) {
    fail("cannot apply {} to {} and {}{}", symbol_of(op), to_string(left), to_string(right),
         left.is<Group>() || right.is<Group>() ? "; use map for groups" : "");
  }
  if (op != BinaryOperator::MatMul) return arithmetic(context, op, left, right);
  return matrix_product(context, left, right);
}

Value attribute(Context& context, const Value& object, std::string_view name) {
  if (const auto* group = object.as<Group>()) return group->at(name);
  if (!is_array(object)) fail("{} has no attribute '{}'", to_string(object), name);
  if (name == "shape" || name == "ndim" || name == "size") return call_builtin(context, name, {object});
  if (name == "dtype") return own_dtype(object);
  if (name == "T") return call_builtin(context, "transpose", {object});
  if (name == "mT") return call_builtin(context, "matrix_transpose", {object});
  if (find_function(name)) fail("'{0}' is a function; call it as .{0}()", name);
  fail("{} has no attribute '{}'{}", to_string(object), name,
       suggestion_or_choices(name, {"shape", "ndim", "size", "dtype", "T", "mT"}));
}

Value call(Context& context, const Value& callee, const Arguments& arguments) {
  if (const auto* function = callee.as<Function>()) return function->call(context, arguments);
  if (!callee.is<DType>()) fail("{} is not a function", to_string(callee));
  const std::array formals{Formal{"x"}};
  return to_tensor(context, *bind_arguments(to_string(callee), formals, arguments)[0], *callee.as<DType>());
}

Value call_method(Context& context, const Value& object, std::string_view name, const Arguments& arguments) {
  const std::optional<Value> function = find_function(name);
  if (!function) fail("unknown function '{}'{}", name, suggestion(name, function_names()));
  const bool is_spread = (name == "reshape" || name == "transpose") && arguments.positional.size() > 1;
  const std::vector<Value> rest = is_spread ? std::vector{Value::tuple(arguments.positional)} : arguments.positional;
  return call(context, *function, {joined({object}, rest), arguments.keywords});
}

}  // namespace tjit
