#include "core/kernel/gpu/panel.hpp"

#include <algorithm>

#include "core/schedule/gpu/products.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {

Index swizzled(int64_t lines, const Index& line, const Index& place) {
  const Index vector = place / 8 % 8;
  const bool is_first = line % 8 == 0;
  Index shuffled = is_first ? vector : 0;
  for (int bit = 1; bit < 8 && !is_first; bit *= 2) shuffled = shuffled + (vector / bit + line / bit) % 2 * bit;
  return (place / tile::kSwizzledLine * lines + line) * tile::kSwizzledLine + shuffled * 8 + place % 8;
}

Panel::Panel(const StageContext& context, const tile::Panel& plan)
    : context_(context),
      plan_(plan),
      shape_(tile::panel_shape(context.stage, plan)),
      memory_(context.builder.add_scratch(storage_of(dtype()), context.builder.function().scratch_bytes,
                                          plan.buffers * element_count(shape_) * bytes_of(dtype()))) {}

Index Panel::position(const Index& buffer, const Index& outer, const Index& inner) const {
  const auto [line, place] = plan_.is_inner_last ? std::pair(outer, inner) : std::pair(inner, outer);
  return buffer * element_count(shape_) +
         (plan_.is_swizzled ? swizzled(lines(), line, place) : line * shape_[1] + place);
}

/// In the background if the hardware can, and otherwise through registers.
void Panel::copy(const Patch& patch, int last_axis, const Index& destination) const {
  Builder& builder = context_.builder;
  const tile::Value& value = context_.stage.values[plan_.value];
  StageBody body(context_, patch);
  Copy copy(context_.stage.rank());
  Region present = body.owned(copy, context_.stage.serial_axes());
  const auto if_owned = [&](const auto& action) { builder.when(context_.indexer.condition(patch.owned), action); };

  if (context_.target.has_matrix_unit && value.is(tile::Value::Kind::Load) && plan_.width * bytes_of(dtype()) >= 4) {
    present.intersect(body.at(value.region, copy));
    Instruction source =
        context_.array(value.tensor, dtype()).access(Opcode::Address, body.at(value.indices[0], copy), 1, kNone);
    source.type = {DType::U64};
    Instruction start = array().access(Opcode::StartCopy, destination, plan_.width, kNone);
    start.operands.push_back(builder.pure(std::move(source)));
    if (!present.is_everywhere()) start.operands.push_back(context_.indexer.condition(present));
    return if_owned([&] { builder.effect(start); });
  }
  std::vector<Reg> values;
  const Reg condition = context_.indexer.condition(present);
  for (; copy[last_axis] < plan_.width; ++copy[last_axis]) {
    const Reg x = body.value(plan_.value, copy);
    values.push_back(condition == kNone ? x : builder.select(condition, x, builder.number(x, 0)));
  }
  if_owned([&] { array().store_run(destination, values); });
}

void Panel::fetch(const Index& buffer, const Indices& origin) const {
  const tile::Stage& stage = context_.stage;
  const int first_axis = plan_.is_inner_last ? plan_.outer : plan_.inner;
  const int last_axis = plan_.is_inner_last ? plan_.inner : plan_.outer;
  const Shape pieces{stage.step(first_axis), stage.step(last_axis) / plan_.width};
  const int64_t count = element_count(pieces);
  for (int64_t done = 0; done < count; done += context_.kernel.threads) {
    const Index number = context_.thread + done;
    const Indices piece = unflatten(min(number, count - 1), pieces);
    const Index column = piece[1] * plan_.width;
    Patch patch{{}, Region::where(count - 1 - number)};
    for (const Index& start : origin) patch.spans.push_back({start});
    patch.spans[first_axis] = {.start = origin[first_axis] + piece[0], .end = stage.axes[first_axis].extent};
    patch.spans[last_axis] = {origin[last_axis] + column,  plan_.width, plan_.width, plan_.width, {},
                              stage.axes[last_axis].extent};
    copy(patch, last_axis,
         plan_.is_inner_last ? position(buffer, piece[0], column) : position(buffer, column, piece[0]));
  }
}

std::deque<Panel> make_panels(const StageContext& context) {
  // What quads read comes first, since it must be aligned to eight lines.
  context.builder.function().scratch_bytes += tile::parts_bytes(context.stage);
  std::deque<Panel> panels;
  for (const bool is_swizzled : {true, false}) {
    for (const tile::Panel& plan : context.stage.panels) {
      if (plan.is_swizzled == is_swizzled) panels.emplace_back(context, plan);
    }
  }
  return panels;
}

void end_batch(const StageContext& context) {
  if (context.target.has_matrix_unit) context.builder.effect({Opcode::EndBatch});
}

void await_batches(const StageContext& context, int pending) {
  if (context.target.has_matrix_unit) context.builder.effect({.opcode = Opcode::AwaitBatches, .number = pending});
  if (std::ranges::any_of(context.stage.panels, &tile::Panel::is_swizzled))
    context.builder.effect({Opcode::ShowToQuads});
  context.builder.barrier();
}

}  // namespace tjit::loop
