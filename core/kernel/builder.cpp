#include "core/kernel/builder.hpp"

#include <algorithm>

#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

uint64_t hash_of(const Instruction& instruction) {
  uint64_t hash = mix(mix(static_cast<uint64_t>(instruction.opcode), instruction.constant.bits), instruction.number);
  hash = mix(mix(hash, static_cast<uint64_t>(instruction.op)), instruction.memory);
  for (const Reg operand : instruction.operands) hash = mix(hash, operand);
  for (const int64_t lane : instruction.lanes) hash = mix(hash, lane);
  return hash;
}

}  // namespace

std::optional<Scalar> Builder::constant_of(Reg reg) const {
  return (*this)[reg].opcode == Opcode::Constant ? std::optional((*this)[reg].constant) : std::nullopt;
}

int Builder::add_scratch(DType dtype, int64_t offset, int64_t bytes) {
  function_.memories.push_back({dtype, true, offset});
  function_.scratch_bytes = std::max(function_.scratch_bytes, offset + bytes);
  return static_cast<int>(function_.memories.size()) - 1;
}

Reg Builder::append(Instruction instruction, int depth) {
  function_.instructions.push_back(std::move(instruction));
  depths_.push_back(depth);
  return static_cast<Reg>(depths_.size()) - 1;
}

Reg Builder::pure(Instruction instruction) {
  int depth = instruction.operands.empty() ? 0 : scopes_.back().floor;
  for (const Reg operand : instruction.operands) depth = std::max(depth, depths_[operand]);
  Scope& scope = scopes_[depth];
  const uint64_t hash = hash_of(instruction);
  for (auto [entry, end] = scope.known.equal_range(hash); entry != end; ++entry) {
    if ((*this)[entry->second] == instruction) return entry->second;
  }
  return scope.body.emplace_back(scope.known.emplace(hash, append(std::move(instruction), depth))->second);
}

Reg Builder::effect(Instruction instruction) {
  return scopes_.back().body.emplace_back(append(std::move(instruction), static_cast<int>(scopes_.size()) - 1));
}

Reg Builder::constant(Scalar value, int lanes) { return pure({.type = {value.dtype, lanes}, .constant = value}); }

Reg Builder::sequence(Type type, const std::function<int64_t(int)>& element) {
  Instruction instruction{Opcode::Sequence, type};
  for (int lane = 0; lane < type.lanes; ++lane) instruction.lanes.push_back(element(lane));
  return pure(std::move(instruction));
}

/// Folds integers and bools only: the graph's simplifier has already done all that is safe with floats.
std::optional<Reg> Builder::folded(ScalarOp op, DType result, const std::vector<Reg>& operands) {
  const std::optional<Scalar> a = constant_of(operands.front());
  const std::optional<Scalar> b = constant_of(operands.back());
  if (result == DType::Bool && (op == ScalarOp::And || op == ScalarOp::Or) && (a || b)) {
    const bool decides = ((a ? *a : *b).bits != 0) == (op == ScalarOp::Or);
    return decides == a.has_value() ? operands[0] : operands[1];
  }
  if (!a || !b || is_float(a->dtype) || is_float(result) || op == ScalarOp::Div || op == ScalarOp::Fmod)
    return std::nullopt;
  return constant(evaluate(op, result, std::array{*a, *b}));
}

Reg Builder::map(ScalarOp op, std::vector<Reg> operands) {
  Type result{is_comparison(op) ? DType::Bool : type(operands.back()).dtype};
  if (const auto known = op == ScalarOp::Select ? std::nullopt : folded(op, result.dtype, operands)) return *known;
  for (const Reg operand : operands) result.lanes = std::max(result.lanes, type(operand).lanes);
  for (Reg& operand : operands) operand = splat(operand, result.lanes);
  return pure({Opcode::Map, result, std::move(operands), op});
}

Reg Builder::select(Reg condition, Reg chosen, Reg otherwise) {
  if (const auto known = constant_of(condition)) return known->bits != 0 ? chosen : otherwise;
  if (type(chosen).dtype != DType::Bool) return map(ScalarOp::Select, {condition, chosen, otherwise});
  return map(ScalarOp::Xor, {otherwise, map(ScalarOp::And, {condition, map(ScalarOp::Xor, {chosen, otherwise})})});
}

Reg Builder::cast(Reg x, DType dtype) {
  if (type(x).dtype == dtype) return x;
  if (const auto known = folded(ScalarOp::Cast, dtype, {x})) return splat(*known, type(x).lanes);
  const Instruction& source = (*this)[x];
  const bool undoes_widening = source.opcode == Opcode::Map && source.op == ScalarOp::Cast && dtype == DType::F16;
  if (undoes_widening && type(source.operands[0]).dtype == dtype) return source.operands[0];
  return pure({Opcode::Map, {dtype, type(x).lanes}, {x}, ScalarOp::Cast});
}

Reg Builder::bitcast(Reg x, DType dtype) {
  if (type(x).dtype == dtype || (is_integer(dtype) && is_integer(type(x).dtype))) return cast(x, dtype);
  return pure({Opcode::Map, {dtype, type(x).lanes}, {x}, ScalarOp::Bitcast});
}

Reg Builder::splat(Reg x, int lanes) {
  if (type(x).lanes == lanes) return x;
  if (const auto known = constant_of(x)) return constant(*known, lanes);
  return pure({Opcode::Splat, {type(x).dtype, lanes}, {x}});
}

Reg Builder::extract(Reg x, int lane) {
  if (!type(x).is_vector()) return x;
  return pure({.opcode = Opcode::Extract, .type = {type(x).dtype}, .operands = {x}, .number = lane});
}

Reg Builder::shuffle(Reg a, Reg b, const std::function<int64_t(int)>& source) {
  Instruction instruction{Opcode::Shuffle, type(a), {a, b}};
  for (int lane = 0; lane < type(a).lanes; ++lane) instruction.lanes.push_back(source(lane));
  return pure(std::move(instruction));
}

void Builder::assign(Reg variable, Reg value) {
  effect({Opcode::Assign, type(variable), {variable, splat(value, type(variable).lanes)}});
}

void Builder::barrier() {
  effect({Opcode::Barrier});
  for (Scope& scope : scopes_) {
    std::erase_if(scope.known, [&](const auto& entry) {
      const int memory = (*this)[entry.second].memory;
      return memory >= 0 && function_.memories[memory].written;
    });
  }
}

void Builder::nest(Instruction instruction, const std::function<void(Reg)>& body) {
  const int depth = static_cast<int>(scopes_.size());
  const int floor = instruction.opcode == Opcode::Loop ? scopes_.back().floor : depth;
  const Reg reg = append(std::move(instruction), depth);
  scopes_.push_back({.floor = floor});
  body(reg);
  function_.instructions[reg].body = std::move(scopes_.back().body);
  scopes_.pop_back();
  // Only now, so that whatever moved out of the body comes first.
  scopes_.back().body.push_back(reg);
}

void Builder::loop(Reg begin, Reg end, const std::function<void(Reg)>& body, int unroll) {
  nest({.opcode = Opcode::Loop, .type = type(end), .operands = {cast(begin, type(end).dtype), end}, .number = unroll},
       body);
}

void Builder::when(Reg condition, const std::function<void()>& body) {
  const std::optional<Scalar> known = condition == kNone ? Scalar{DType::Bool, 1} : constant_of(condition);
  if (!known) nest({Opcode::If, {}, {condition}}, [&](Reg) { body(); });
  if (known && known->bits != 0) body();
}

void Builder::block(const std::function<void()>& body) {
  nest({Opcode::Block}, [&](Reg) { body(); });
}

}  // namespace tjit::loop
