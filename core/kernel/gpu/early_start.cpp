#include "core/kernel/gpu/early_start.hpp"

#include <algorithm>

#include "core/schedule/gpu/products.hpp"
#include "core/support/backwards.hpp"

namespace tjit::loop {
namespace {

/// The bytes that each thread may hold while it waits. All of the kernel's threads should fit on the GPU at once.
int64_t room_for_weights(const Function& function, int64_t items, const Target& target) {
  constexpr int64_t kRegisterFileBytes = 256 << 10;
  constexpr int64_t kMostBytes = 64 * 4;
  return std::min(kMostBytes, kRegisterFileBytes * target.processors / items / function.threads);
}

}  // namespace

void start_early(Function& function, const tile::Kernel& kernel, const Target& target) {
  int64_t room = room_for_weights(function, kernel.items(), target);
  std::vector<bool> is_known(function.instructions.size());
  std::vector<bool> goes_first(function.instructions.size());
  for (const Reg reg : function.body) {
    const Instruction& instruction = function.instructions[reg];
    const bool loads_weights = instruction.opcode == Opcode::Load && function.memories[instruction.memory].is_fixed;
    const bool is_arithmetic = instruction.opcode <= Opcode::Map;
    if (!std::ranges::all_of(instruction.operands, [&](Reg operand) { return is_known[operand]; })) continue;
    is_known[reg] = is_arithmetic;
    goes_first[reg] = loads_weights && (room -= instruction.type.bytes()) >= 0;
  }
  for (const Reg reg : backwards(function.body)) {
    for (const Reg operand : function.instructions[reg].operands)
      goes_first[operand] = goes_first[operand] || goes_first[reg];
  }
  const auto rest =
      std::stable_partition(function.body.begin(), function.body.end(), [&](Reg reg) { return goes_first[reg]; });
  const auto insert = [&](std::vector<Reg>::iterator place, Opcode opcode) {
    function.instructions.push_back({opcode});
    return function.body.insert(place, static_cast<Reg>(function.instructions.size()) - 1);
  };
  const auto wait = insert(rest, Opcode::AwaitLaunches);
  // Groups that start beside a product's land unevenly, which costs more than their launch.
  if (!tile::is_whole_group(kernel)) insert(wait + 1, Opcode::AllowLaunch);
}

}  // namespace tjit::loop
