#include "core/kernel/gpu/fragments.hpp"

namespace tjit::loop {

Fragments load_fragments(const StageContext& context, const Panel& panel, const Index& buffer, const Index& first,
                         int block) {
  Builder& builder = context.builder;
  const tile::Panel& plan = panel.plan();
  const tile::Axis& axis = context.stage.axes[plan.outer];
  const auto place = [&](const Index& fragment, const Index& outer, const Index& inner) {
    const Index own_block = context.along[plan.outer] / (8 / axis.run) * 8;
    const auto [across, along] =
        plan.outer == tile::kRows ? std::pair(fragment % 2, fragment / 2) : std::pair(fragment / 2, fragment % 2);
    return panel.position(buffer, (across + block) * (int64_t{axis.threads} * axis.run) + own_block + outer,
                          first + along * terms_in_fragment(panel.dtype()) + inner);
  };
  const Index lane = context.thread % context.target.warp_threads;
  Fragments words{};
  // Only halves can be transposed as they load.
  if (panel.dtype() == DType::F32 && !plan.is_inner_last) {
    for (int word = 0; word < 4; ++word)
      words[word] = builder.bitcast(panel.array().reload(place(word, lane / 4, lane % 4), 1), DType::U32);
    return words;
  }
  const Index row = plan.is_inner_last ? place(lane / 8, lane % 8, 0) : place(lane / 8, 0, lane % 8);
  Instruction instruction = panel.array().access(Opcode::LoadFragments, row, 4, kNone);
  instruction.type.dtype = DType::U32;
  instruction.constant = {DType::Bool, plan.is_inner_last ? 0U : 1U};
  const Reg loaded = builder.effect(std::move(instruction));
  for (int word = 0; word < 4; ++word) words[word] = builder.extract(loaded, word);
  return words;
}

}  // namespace tjit::loop
