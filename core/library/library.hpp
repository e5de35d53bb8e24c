#pragma once

// The meaning of every operator and built-in name. All of it reports the user's mistakes with fail(), without a
// position in the source.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/library/context.hpp"
#include "core/library/value.hpp"

namespace tjit {

enum class UnaryOperator : uint8_t { Plus, Minus, Invert, Not };

enum class BinaryOperator : uint8_t {
  // clang-format off
  Add, Subtract, Multiply, Divide, FloorDivide, Modulo, Power, MatMul, And, Or, Xor, ShiftLeft, ShiftRight,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
  // clang-format on
};

Value apply(Context& context, UnaryOperator op, const Value& operand);
Value apply(Context& context, BinaryOperator op, const Value& left, const Value& right);
/// `object[index]`. Several indices come as one tuple.
Value subscript(Context& context, const Value& object, const Value& index);
/// `object.name`: a group's child, or a property of a tensor.
Value attribute(Context& context, const Value& object, std::string_view name);
/// Calls a function. Calling a dtype converts to it.
Value call(Context& context, const Value& callee, const Arguments& arguments);
/// `object.name(arguments)` for the built-in `name`: its call with `object` first, where a shape may be spread out.
Value call_method(Context& context, const Value& object, std::string_view name, const Arguments& arguments);

/// The built-in function of this name, or a dtype, which can be called too.
std::optional<Value> find_function(std::string_view name);
/// `inf`, `nan`, `pi`, `newaxis` or a dtype.
std::optional<Value> find_constant(std::string_view name);
/// What those two know, for suggestions.
std::vector<std::string> function_names();
std::vector<std::string> constant_names();

/// Python's truth of a plain value. A tensor is an error that suggests `where`.
bool is_true(const Value& value);
/// A tensor as it is, or a plain number, a range or nested lists as an array: of bool, i64 or f32.
Tensor to_tensor(Context& context, const Value& value);
/// The same with a dtype, to which a tensor is cast. A plain integer that does not fit is an error.
Tensor to_tensor(Context& context, const Value& value, DType dtype);
/// A plain integer, or an integer tensor of one element, read at compile time. `what` names it in errors.
int64_t to_integer(Context& context, const Value& value, std::string_view what);

/// A parameter of a function.
struct Formal {
  std::string_view name;
  bool has_default = false;
};

/// Matches arguments to parameters by Python's rules. A parameter that is left to its default gets nothing.
std::vector<std::optional<Value>> bind_arguments(std::string_view function, std::span<const Formal> formals,
                                                 const Arguments& arguments);

}  // namespace tjit
