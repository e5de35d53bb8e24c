#pragma once

#include <span>
#include <string_view>

#include "core/graph/tensor.hpp"

namespace tjit {

/// A function of one or two floats that comes from a math library. Its row makes it a ScalarOp and a built-in function,
/// with a gradient, on every backend.
struct MathFunction {
  std::string_view signature;  ///< As users call it.
  std::string_view summary;
  std::string_view c_name;  ///< Also its name in CUDA and in glibc's vector library, and an alias for users.
  int cost;                 ///< Roughly, in vector instructions.
  double (*value)(double a, double b);
  /// `g` times the slope of y = f(a, b), by `a` if `first` and else by `b`. With one operand, `b` is `a`.
  Tensor (*cotangent)(Tensor a, Tensor b, Tensor y, Tensor g, bool first);
};

std::span<const MathFunction> math_functions();
/// The operation of one of those rows.
ScalarOp op_of(const MathFunction& function);
/// For an operation from kFirstMathOp on.
const MathFunction& math_function(ScalarOp op);
const ScalarOpInfo& math_info(ScalarOp op);

}  // namespace tjit
