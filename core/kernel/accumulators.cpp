#include "core/kernel/accumulators.hpp"

#include <algorithm>

#include "core/support/math.hpp"

namespace tjit::loop {

using enum ScalarOp;
using tile::AxisSet;

Accumulators::Accumulators(const StageContext& context, const Patch& patch) : context_(context) {
  const tile::Stage& stage = context.stage;
  Builder& builder = context.builder;
  const StageBody body(context, patch);
  for (tile::ValueId id = 0; id < std::ssize(stage.values); ++id) {
    if (!stage.values[id].is(tile::Value::Kind::Accumulate)) continue;
    const AxisSet axes =
        (context.varies[id] & ~stage.serial_axes()) | (crosses_lanes() ? AxisSet{1} << stage.lane_axis : 0);
    const int lanes = tile::holds(axes, stage.lane_axis) ? context.indexer.lanes() : 1;
    for (Copy& copy : body.copies(axes)) {
      Slot& slot = slots_.emplace_back(Slot{id, std::move(copy), {}});
      slot.variables.value = builder.variable(builder.splat(identity(slot), lanes));
      if (is_positional(value_of(slot).reduction))
        slot.variables.position = builder.variable(builder.constant({value_of(slot).dtype, 0}, lanes));
    }
  }
}

Reg Accumulators::identity(const Slot& slot) const {
  return context_.builder.constant(identity_of(value_of(slot).reduction, term_dtype(slot)));
}

Accumulators::Partial Accumulators::read(const Slot& slot) const {
  Builder& builder = context_.builder;
  return {builder.read(slot.variables.value),
          slot.variables.position == kNone ? kNone : builder.read(slot.variables.position)};
}

Accumulators Accumulators::partial() const {
  Builder& builder = context_.builder;
  Accumulators fresh = *this;
  for (Slot& slot : fresh.slots_) {
    if (value_of(slot).reduction != Reduction::Sum || !is_float(term_dtype(slot))) continue;
    slot.variables.value = builder.variable(builder.splat(identity(slot), builder.type(slot.variables.value).lanes));
  }
  return fresh;
}

void Accumulators::absorb(const Accumulators& partial) const {
  for (size_t number = 0; number < slots_.size(); ++number) {
    const Slot& slot = slots_[number];
    if (slot.variables.value == partial.slots_[number].variables.value) continue;
    context_.builder.assign(slot.variables.value, combine(slot, read(slot), read(partial.slots_[number])).value);
  }
}

Reg Accumulators::combine(const Slot& slot, Reg a, Reg b) const {
  return Arithmetic(context_.builder, context_.target)
      .apply(combiner_of(value_of(slot).reduction), term_dtype(slot), term_dtype(slot), {a, b});
}

/// Whether `a` is strictly better than `b`. NaN is the best of all.
Reg Accumulators::beats(const Slot& slot, Reg a, Reg b) const {
  Builder& builder = context_.builder;
  const bool seeks_most = value_of(slot).reduction == Reduction::ArgMax;
  const Reg is_no_better = builder.map(Le, {seeks_most ? a : b, seeks_most ? b : a});
  const Reg can_be_beaten = is_float(term_dtype(slot)) ? builder.map(Eq, {b, b}) : builder.integer(DType::Bool, 1);
  return builder.map(And, {builder.map(Xor, {is_no_better, builder.integer(DType::Bool, 1)}), can_be_beaten});
}

Accumulators::Partial Accumulators::combine(const Slot& slot, Partial a, Partial b) const {
  if (a.position == kNone) return {combine(slot, a.value, b.value)};
  Builder& builder = context_.builder;
  const Reg on_tie = builder.map(Min, {a.position, b.position});
  return {combine(slot, a.value, b.value),
          builder.select(beats(slot, a.value, b.value), a.position,
                         builder.select(beats(slot, b.value, a.value), b.position, on_tie))};
}

Reg Accumulators::exchange(Reg x, int distance) const {
  Builder& builder = context_.builder;
  if (x == kNone) return x;
  if (!context_.target.is_simt()) return builder.shuffle(x, x, [&](int lane) { return lane ^ distance; });
  return builder.effect({.opcode = Opcode::Exchange, .type = builder.type(x), .operands = {x}, .number = distance});
}

/// Gives the first threads of every warp one value from each of the group's warps.
Reg Accumulators::through_scratch(Reg x) const {
  if (x == kNone) return x;
  Builder& builder = context_.builder;
  Function& function = builder.function();
  const int warp = context_.target.warp_threads;
  const int warps = function.threads / warp;
  const DType dtype = builder.type(x).dtype;
  function.memories.push_back({dtype, true, context_.kernel.scratch_bytes});
  function.scratch_bytes = context_.kernel.scratch_bytes + warps * int64_t{sizeof(int64_t)};
  ArrayAccess staging(builder, context_.indexer, context_.target, static_cast<int>(function.memories.size()) - 1,
                      dtype);
  builder.when(context_.indexer.condition(Region::where(-(context_.thread % warp))),
               [&] { staging.store(context_.thread / warp, {x}, 1); });
  builder.barrier();
  const Reg result = staging.reload(context_.thread % warps, 1);
  builder.barrier();
  return result;
}

Accumulators::Partial Accumulators::across_lanes(const Slot& slot, Partial partial) const {
  const auto butterfly = [&](int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      partial =
          combine(slot, partial, Partial{exchange(partial.value, distance), exchange(partial.position, distance)});
    }
  };
  const int lanes = context_.stage.lanes;
  const int warp = context_.target.is_simt() ? context_.target.warp_threads : lanes;
  butterfly(std::min(lanes, warp));
  if (lanes > warp) {
    partial = {through_scratch(partial.value), through_scratch(partial.position)};
    butterfly(lanes / warp);
  }
  return partial;
}

/// The running values across the lanes, starting from the slot's, which moves on past them.
Reg Accumulators::scan_lanes(const Slot& slot, Reg term) const {
  Builder& builder = context_.builder;
  const int lanes = context_.indexer.lanes();
  Reg total = builder.splat(term, lanes);
  Reg prefix = total;
  for (int distance = 1; distance < context_.stage.lanes; distance *= 2) {
    const Reg other = exchange(total, distance);
    const Reg is_upper = lanes > 1
                             ? builder.sequence({DType::Bool, lanes}, [&](int lane) { return lane / distance % 2; })
                             : context_.indexer.condition(Region::where(context_.thread / distance % 2 - 1));
    prefix = builder.select(is_upper, combine(slot, other, prefix), prefix);
    total = combine(slot, total, other);
  }
  const Reg carried = read(slot).value;
  builder.assign(slot.variables.value, combine(slot, carried, total));
  return combine(slot, carried, prefix);
}

void Accumulators::add_term(const Slot& slot, StageBody& body, const Copy& copy, Reg mask) const {
  Builder& builder = context_.builder;
  const tile::Value& accumulator = value_of(slot);
  const tile::Value& source = context_.stage.values[accumulator.operands[0]];
  const bool is_scan = context_.stage.kind == tile::Stage::Kind::Scan;
  const auto masked = [&](Reg x, Reg otherwise) { return mask == kNone ? x : builder.select(mask, x, otherwise); };
  const Partial old = read(slot);
  const bool is_product = source.is(PairDot) || (source.is(Mul) && is_float(source.dtype) && !is_half(source.dtype));
  if (!is_scan && accumulator.reduction == Reduction::Sum && is_product) {
    Arithmetic arithmetic(builder, context_.target);
    const Reg a = body.value(source.operands[0], copy);
    const Reg b = body.value(source.operands[1], copy);
    const Reg sum = source.is(PairDot) ? arithmetic.add_pair_dot(a, b, old.value)
                                       : arithmetic.apply(Fma, source.dtype, source.dtype, {a, b, old.value});
    return builder.assign(slot.variables.value, masked(sum, old.value));
  }
  const Reg term = masked(body.value(accumulator.operands[0], copy), identity(slot));
  if (is_scan && crosses_lanes()) return body.set(slot.id, copy, scan_lanes(slot, term));
  if (old.position != kNone) {
    const Reg position = body.value(accumulator.operands[1], copy);
    // The first of equals is met first only along a single axis: several may be looped over in any order.
    const bool is_in_order = context_.stage.rank() - context_.stage.parallel <= 1;
    builder.assign(slot.variables.position, is_in_order
                                                ? builder.select(beats(slot, term, old.value), position, old.position)
                                                : combine(slot, Partial{term, position}, old).position);
  }
  const Reg next = combine(slot, term, old.value);
  builder.assign(slot.variables.value, next);
  if (is_scan) body.set(slot.id, copy, next);
}

void Accumulators::add(StageBody& body, const Region& valid) const {
  const tile::Stage& stage = context_.stage;
  const AxisSet lane_axis = stage.lane_axis < 0 ? 0 : AxisSet{1} << stage.lane_axis;
  const Reg condition = context_.indexer.condition(valid);
  for (const Copy& serial : body.copies(stage.serial_axes() & ~lane_axis)) {
    for (const Slot& slot : slots_) {
      Copy copy = slot.copy;
      for (int axis = 0; axis < stage.rank(); ++axis) copy[axis] += serial[axis];
      const int live = crosses_lanes() ? body.live_lanes(copy) : context_.indexer.lanes();
      if (live > 0) add_term(slot, body, copy, context_.indexer.mask({0, live, condition}, context_.indexer.lanes()));
    }
  }
}

void Accumulators::finish(StageBody& body) const {
  const tile::Stage& stage = context_.stage;
  const size_t copies = crosses_lanes() ? stage.axes[stage.lane_axis].unroll : 1;
  for (size_t first = 0; first < slots_.size(); first += copies) {
    const Slot& slot = slots_[first];
    Partial total = read(slot);
    for (size_t next = 1; next < copies; ++next) total = combine(slot, total, read(slots_[first + next]));
    if (crosses_lanes()) total = across_lanes(slot, total);
    const Reg result = total.position == kNone ? total.value : total.position;
    body.set(slot.id, slot.copy, crosses_lanes() ? context_.builder.extract(result, 0) : result);
  }
}

}  // namespace tjit::loop
