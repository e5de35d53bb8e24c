#pragma once

#include <functional>
#include <vector>

#include "core/library/conversion.hpp"

namespace tjit::library {

/// The dtype in which a formula gets its operands.
enum class Working : uint8_t {
  Promoted,
  Number,     ///< Bool becomes i8.
  Float,      ///< Integers and bool become f32.
  WideFloat,  ///< As Float, but a formula of several steps works on 16-bit floats in f32, and rounds once.
};

using Operands = const std::vector<Tensor>&;
using Formula = std::function<Tensor(Operands)>;

/// Applies a formula to promoted operands that broadcast. Plain numbers give a plain number, computed in 64 bits.
Value elementwise(Context& context, const std::vector<Value>& operands, Working working, const Formula& formula);
/// Any operator but MatMul, where an operand is an array.
Value arithmetic(Context& context, BinaryOperator op, const Value& left, const Value& right);
std::string_view symbol_of(BinaryOperator op);

/// Whether the sign bit of a float is set.
Tensor sign_bit(Tensor x);
/// The magnitude of `x` with the sign of `sign`.
Tensor with_sign(Tensor x, Tensor sign);
/// Within 4 ulp over the whole range, for f32 and f64.
Tensor sigmoid(Tensor x);

}  // namespace tjit::library
