#pragma once

#include <vector>

#include "core/kernel/builder.hpp"
#include "core/target/target.hpp"

namespace tjit::loop {

/// The dtype that stands for another in memory: bool and bf16 are plain bits there.
DType storage_of(DType dtype);

/// The graph's scalar operations, in terms of those that C and CUDA agree on. A value sits in a register of its dtype's
/// carrier, already rounded or wrapped to the dtype itself.
class Arithmetic {
 public:
  Arithmetic(Builder& builder, const Target& target) : b_(builder), target_(target) {}

  /// `from` is the dtype of the last operand.
  Reg apply(ScalarOp op, DType from, DType to, const std::vector<Reg>& operands);
  Reg constant(Scalar value) { return b_.constant(value.cast(carrier_of(value.dtype))); }
  /// From storage to a register of at least 32 bits, where a bool is still 0 or 1; and back.
  Reg widen(Reg stored, DType dtype);
  Reg narrow(Reg wide, DType dtype);
  Reg cast(Reg x, DType from, DType to);
  Reg add_pair_dot(Reg a, Reg b, Reg sum);
  Reg to_halves(Reg low, Reg high, DType dtype);
  /// Combines values in pairs, so that few operations wait for one another.
  Reg fold(ScalarOp op, std::vector<Reg> values);

 private:
  Reg wrap(Reg x, DType dtype);
  Reg round(Reg x, DType dtype);
  Reg round_to_odd(Reg x);
  Reg sticky_f64(Reg x);
  Reg saturate(Reg x, DType dtype);
  Reg wrapping(ScalarOp op, std::vector<Reg> operands);
  Reg on_bools(ScalarOp op, Reg a, Reg b);
  Reg on_integers(ScalarOp op, DType dtype, Reg a, Reg b);
  Reg on_floats(ScalarOp op, const std::vector<Reg>& operands);
  Reg floor_divide(ScalarOp op, Reg a, Reg b);
  Reg shift(ScalarOp op, DType dtype, Reg x, Reg count);

  Builder& b_;
  const Target& target_;
};

}  // namespace tjit::loop
