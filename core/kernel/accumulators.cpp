#include "core/kernel/accumulators.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/support/math.hpp"

namespace tjit::loop {

using enum ScalarOp;
using tile::AxisSet;

namespace {

Copy joined_copy(Copy parallel, const Copy& serial) {
  std::ranges::transform(parallel, serial, parallel.begin(), std::plus());
  return parallel;
}

}  // namespace

Accumulators::Accumulators(const StageContext& context, const Patch& patch, AxisSet kept)
    : context_(context), summed_(context.stage.serial_axes() & ~kept) {
  const tile::Stage& stage = context.stage;
  Builder& builder = context.builder;
  const StageBody body(context, patch);
  for (tile::ValueId id = 0; id < std::ssize(stage.values); ++id) {
    if (!stage.values[id].is(tile::Value::Kind::Accumulate) || stage.values[id].kept != kept) continue;
    const AxisSet axes = (context.varies[id] & ~summed_) | (crosses_lanes() ? AxisSet{1} << stage.lane_axis : 0);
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

bool Accumulators::is_identity(const Slot& slot, tile::ValueId id) const {
  const tile::Value& value = context_.stage.values[id];
  return value.is(tile::Value::Kind::Constant) &&
         value.constant == identity_of(value_of(slot).reduction, term_dtype(slot));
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
    if (combiner_of(value_of(slot).reduction) != Add || !is_float(term_dtype(slot))) continue;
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

Accumulators::Partial Accumulators::butterfly(const Slot& slot, Partial partial, int stride, int count) const {
  for (int distance = stride * count / 2; distance >= stride; distance /= 2)
    partial = combine(slot, partial, Partial{exchange(partial.value, distance), exchange(partial.position, distance)});
  return partial;
}

/// Within each warp by exchanges, and then between a team's warps through scratch memory. Every thread gets the result.
void Accumulators::across_threads(std::vector<Partial>& totals) const {
  Builder& builder = context_.builder;
  const int warp = context_.target.warp_threads;
  const int stride = context_.stage.threads(~summed_);
  const int in_warp = std::min(context_.stage.threads(summed_), warp / stride);
  const int warps = context_.stage.threads(summed_) / in_warp;
  for (size_t number = 0; number < slots_.size(); ++number)
    totals[number] = butterfly(slots_[number], totals[number], stride, in_warp);
  if (warps == 1) return;

  const Index& thread = context_.thread;
  const auto place = [&](const Index& of_warp) { return of_warp * stride + thread % stride; };
  std::unordered_map<Reg, ArrayAccess> posted;
  int64_t offset = context_.kernel.scratch_bytes;
  builder.when(context_.indexer.condition(Region::where(stride - 1 - thread % warp)), [&] {
    for (const Partial& total : totals) {
      for (const Reg x : {total.value, total.position}) {
        if (x == kNone || posted.contains(x)) continue;
        const DType dtype = builder.type(x).dtype;
        const int64_t bytes = round_up(int64_t{context_.kernel.threads} / in_warp * bytes_of(dtype), 8);
        const int memory = builder.add_scratch(dtype, std::exchange(offset, offset + bytes), bytes);
        posted.emplace(x, context_.array(memory, dtype)).first->second.store_run(place(thread / warp), {x});
      }
    }
  });
  builder.barrier();
  const int sharing = std::min(warps, in_warp);
  for (size_t number = 0; number < slots_.size(); ++number) {
    const Partial own = totals[number];
    for (int first = 0; first < warps; first += sharing) {
      const Index from = place(thread / warp / warps * warps + first + thread / stride % sharing);
      const auto read_posted = [&](Reg x) { return x == kNone ? x : posted.at(x).reload(from, 1); };
      const Partial next{read_posted(own.value), read_posted(own.position)};
      totals[number] = first == 0 ? next : combine(slots_[number], totals[number], next);
    }
    totals[number] = butterfly(slots_[number], totals[number], stride, sharing);
  }
  builder.barrier();
}

/// The running values across the lanes or threads, starting from the slot's, which moves on past them. Each gets what
/// comes before it, combined with `own`.
Reg Accumulators::scan_lanes(const Slot& slot, Reg term, Reg own) const {
  Builder& builder = context_.builder;
  const int lanes = context_.indexer.lanes();
  Reg total = builder.splat(term, lanes);
  Reg prefix = builder.splat(own, lanes);
  const int stride = context_.stage.threads(~summed_);
  for (int distance = stride; distance < lanes * context_.stage.threads(); distance *= 2) {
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

/// Each thread scans its own run, and the threads then scan their totals.
void Accumulators::scan_threads(const Slot& slot, StageBody& body) const {
  std::vector<Copy> copies;
  std::vector<Reg> running;
  for (const Copy& serial : body.copies(summed_)) {
    const Reg exists = context_.indexer.condition(body.owned(serial, summed_));
    Reg term = body.value(value_of(slot).operands[0], copies.emplace_back(joined_copy(slot.copy, serial)));
    if (exists != kNone) term = context_.builder.select(exists, term, identity(slot));
    running.push_back(running.empty() ? term : combine(slot, running.back(), term));
  }
  const Reg before = scan_lanes(slot, running.back(), identity(slot));
  for (size_t next = 0; next < copies.size(); ++next)
    body.set(slot.id, copies[next], combine(slot, before, running[next]));
}

void Accumulators::add_term(const Slot& slot, StageBody& body, const Copy& copy, Reg mask) const {
  Builder& builder = context_.builder;
  const tile::Value& accumulator = value_of(slot);
  const tile::Value& source = context_.stage.values[accumulator.operands[0]];
  const bool is_scan = context_.stage.kind == tile::Stage::Kind::Scan;
  const auto masked = [&](Reg x, Reg otherwise) { return mask == kNone ? x : builder.select(mask, x, otherwise); };
  const Partial old = read(slot);
  const bool is_product = source.is(PairDot) || (source.is(Mul) && is_float(source.dtype) && !is_half(source.dtype));
  if (!is_scan && combiner_of(accumulator.reduction) == Add && is_product) {
    Arithmetic arithmetic(builder, context_.target);
    const Reg a = body.value(source.operands[0], copy);
    const Reg b = body.value(source.operands[1], copy);
    const Reg sum = source.is(PairDot) ? arithmetic.add_pair_dot(a, b, old.value)
                                       : arithmetic.apply(Fma, source.dtype, source.dtype, {a, b, old.value});
    return builder.assign(slot.variables.value, masked(sum, old.value));
  }
  if (context_.target.is_simt() && !is_scan && old.position == kNone && source.is(Select) &&
      is_identity(slot, source.operands[2])) {
    // One predicated instruction.
    const Reg more = combine(slot, body.value(source.operands[1], copy), old.value);
    return builder.assign(slot.variables.value,
                          masked(builder.select(body.value(source.operands[0], copy), more, old.value), old.value));
  }
  const Reg term = masked(body.value(accumulator.operands[0], copy), identity(slot));
  if (is_scan && crosses_lanes()) return body.set(slot.id, copy, scan_lanes(slot, term, term));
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

void Accumulators::add(StageBody& body) const {
  const tile::Stage& stage = context_.stage;
  Indexer& indexer = context_.indexer;
  if (stage.kind == tile::Stage::Kind::Scan && stage.threads(summed_) > 1) {
    for (const Slot& slot : slots_) scan_threads(slot, body);
    return;
  }
  for (const Copy& serial : body.copies(crosses_lanes() ? summed_ & ~(AxisSet{1} << stage.lane_axis) : summed_)) {
    const Reg condition = indexer.condition(body.owned(serial, summed_));
    for (const Slot& slot : slots_) {
      const Copy copy = joined_copy(slot.copy, serial);
      const int live = crosses_lanes() ? body.live_lanes(copy) : indexer.lanes();
      if (live > 0) add_term(slot, body, copy, indexer.mask({0, live, condition}, indexer.lanes()));
    }
  }
}

void Accumulators::finish(StageBody& body) const {
  const tile::Stage& stage = context_.stage;
  std::vector<Partial> totals;
  for (const Slot& slot : slots_) totals.push_back(read(slot));
  if (stage.threads(summed_) > 1) across_threads(totals);
  const size_t copies = crosses_lanes() ? stage.axes[stage.lane_axis].unroll : 1;
  for (size_t first = 0; first < slots_.size(); first += copies) {
    const Slot& slot = slots_[first];
    Partial total = totals[first];
    for (size_t next = 1; next < copies; ++next) total = combine(slot, total, totals[first + next]);
    if (crosses_lanes()) total = butterfly(slot, total, 1, stage.lanes);
    const Reg result = total.position == kNone ? total.value : total.position;
    body.set(slot.id, slot.copy, crosses_lanes() ? context_.builder.extract(result, 0) : result);
  }
}

std::vector<tile::ValueId> Accumulators::values() const {
  std::vector<tile::ValueId> ids;
  for (const Slot& slot : slots_) {
    if (ids.empty() || ids.back() != slot.id) ids.push_back(slot.id);
  }
  return ids;
}

void Accumulators::for_each(const std::function<void(tile::ValueId, const Copy&, Reg)>& visit) const {
  for (const Slot& slot : slots_) visit(slot.id, slot.copy, slot.variables.value);
}

}  // namespace tjit::loop
