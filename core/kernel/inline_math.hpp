#pragma once

#include <optional>

#include "core/kernel/builder.hpp"
#include "core/target/target.hpp"

namespace tjit::loop {

/// A CPU's code for rsqrt, and for the f32 functions that are hot enough to keep out of the math library: exp, log,
/// tanh and erf. It gives the same bits in a scalar as in any lane. For any other operation, nothing.
std::optional<Reg> inline_math(Builder& builder, const Target& target, ScalarOp op, Reg x);

}  // namespace tjit::loop
