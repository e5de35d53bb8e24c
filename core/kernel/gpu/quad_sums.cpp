#include "core/kernel/gpu/quad_sums.hpp"

#include <algorithm>
#include <utility>

namespace tjit::loop {

QuadSums::QuadSums(Builder& builder, const Accumulators& sums, tile::ValueId sum, int columns, bool is_fresh)
    : builder_(builder), is_fresh_(is_fresh) {
  sums.for_each([&](tile::ValueId id, const Copy& copy, Reg variable) {
    if (id != sum) return;
    // Two rows by two columns at a time.
    const size_t place = copy[columns] / 2 * 4 + copy[tile::kRows] * 2 + copy[columns] % 2;
    variables_.resize(std::max(variables_.size(), place + 1));
    variables_[place] = variable;
  });
}

void QuadSums::prepare(std::span<const Fragments> lefts) const {
  Instruction instruction{Opcode::PrepareQuad};
  for (const Fragments& left : lefts) std::ranges::copy(left, std::back_inserter(instruction.operands));
  if (!is_fresh_ && !has_started_) std::ranges::copy(variables_, std::back_inserter(instruction.operands));
  builder_.effect(std::move(instruction));
}

void QuadSums::start_adding(const Fragments& left, QuadOperand right) {
  Instruction instruction = right.array.access(Opcode::StartQuadStep, right.start, 1, kNone);
  // Kept apart, the steps of a product share the arithmetic on the rest of the address.
  const int64_t offset = std::exchange(instruction.number, 0) * instruction.type.bytes();
  instruction.operands.push_back(builder_.integer(DType::I32, offset));
  std::ranges::copy(left, std::back_inserter(instruction.operands));
  std::ranges::copy(variables_, std::back_inserter(instruction.operands));
  instruction.constant = {right.dtype, 0};
  instruction.lanes = {right.lines, right.is_inner_last ? 0 : 1, is_fresh_ && !has_started_ ? 0 : 1};
  builder_.effect(std::move(instruction));
  has_started_ = true;
}

void QuadSums::await(int pending) const {
  builder_.effect({.opcode = Opcode::AwaitQuadBatches, .operands = variables_, .number = pending});
}

}  // namespace tjit::loop
