#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/kernel/loop.hpp"

namespace tjit::loop {

/// Appends instructions to a function. One without effects is made once, and placed in the outermost loop in which its
/// operands exist, though never outside an If or a Block. Scalar operands are splat where a vector is needed.
class Builder {
 public:
  explicit Builder(Function& function) : function_(function), scopes_(1) {}
  void finish() { function_.body = std::move(scopes_[0].body); }

  Function& function() { return function_; }
  const Instruction& operator[](Reg reg) const { return function_.instructions[reg]; }
  Type type(Reg reg) const { return (*this)[reg].type; }
  int depth(Reg reg) const { return depths_[reg]; }
  std::optional<Scalar> constant_of(Reg reg) const;
  /// A new array at a place in scratch memory, which grows to hold it.
  int add_scratch(DType dtype, int64_t offset, int64_t bytes);

  Reg pure(Instruction instruction);
  /// Runs here, and every time.
  Reg effect(Instruction instruction);

  Reg constant(Scalar value, int lanes = 1);
  Reg integer(DType dtype, int64_t value) { return constant(Scalar::from_int(dtype, value)); }
  /// A constant of the same dtype as `like`.
  Reg number(Reg like, double value) { return constant(Scalar::from_double(type(like).dtype, value)); }
  Reg sequence(Type type, const std::function<int64_t(int lane)>& element);

  Reg map(ScalarOp op, std::vector<Reg> operands);
  Reg select(Reg condition, Reg chosen, Reg otherwise);
  Reg cast(Reg x, DType dtype);
  Reg bitcast(Reg x, DType dtype);
  Reg splat(Reg x, int lanes);
  Reg extract(Reg x, int lane);
  Reg shuffle(Reg a, Reg b, const std::function<int64_t(int lane)>& source);

  Reg variable(Reg initial) { return effect({Opcode::Variable, type(initial), {initial}}); }
  Reg read(Reg variable) { return effect({Opcode::Read, type(variable), {variable}}); }
  void assign(Reg variable, Reg value);
  /// What was loaded before it from memory that the function writes is loaded again after it.
  void barrier();

  void loop(Reg begin, Reg end, const std::function<void(Reg counter)>& body, int unroll = 0);
  /// With no condition, `body` just runs.
  void when(Reg condition, const std::function<void()>& body);
  void block(const std::function<void()>& body);

 private:
  struct Scope {
    std::vector<Reg> body;
    std::unordered_multimap<uint64_t, Reg> known;
    int floor = 0;  ///< The outermost scope to which an instruction may move from here.
  };

  Reg append(Instruction instruction, int depth);
  void nest(Instruction instruction, const std::function<void(Reg)>& body);
  std::optional<Reg> folded(ScalarOp op, DType result, const std::vector<Reg>& operands);

  Function& function_;
  std::vector<Scope> scopes_;
  std::vector<int> depths_;
};

}  // namespace tjit::loop
