#include "core/kernel/stage_body.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/support/error.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {

using tile::AxisSet;
using tile::holds;
using Kind = tile::Value::Kind;

bool Patch::Span::has_whole_runs() const { return start % run == Index(0) && end.value_or(0) % run == Index(0); }

Index Patch::Span::position(int copy) const {
  Index own = start + offset(copy);
  if (!end) return own;
  return has_whole_runs() ? min(own / run, *end / run - 1) * run + copy % run : min(own, *end - 1);
}

Region Patch::Span::owned(int copy) const {
  Region region;
  if (begin) region.require(start + offset(copy) - *begin);
  if (end) region.require(*end - 1 - start - offset(copy) + (has_whole_runs() ? copy % run : 0));
  return region;
}

Index StageContext::on_tile(const Index& index) const {
  return index.substitute([&](const Atom& atom) { return tiles[atom.id - tile::kFirstTile]; });
}

Index StageContext::origin(int axis) const {
  const int grid = stage.axes[axis].grid;
  return grid < 0 ? 0 : tiles[grid] * kernel.grid[grid].tile;
}

Patch::Span StageContext::span(int axis, const Index& first) const {
  const tile::Axis& own = stage.axes[axis];
  return {first + along[axis] * own.run, own.unroll, own.run, int64_t{own.run} * own.threads, {}, own.extent};
}

int StageBody::copies_along(int axis) const {
  return static_cast<int>(
      ceil_div(patch_.spans[axis].count, axis == context_.stage.lane_axis ? context_.indexer.lanes() : 1));
}

std::vector<Copy> StageBody::copies(AxisSet axes) const {
  const tile::Stage& stage = context_.stage;
  std::vector<Copy> all{Copy(stage.rank())};
  const auto unroll = [&](int axis) {
    if (!holds(axes, axis) || copies_along(axis) == 1) return;
    std::vector<Copy> more;
    for (Copy& copy : all) {
      for (copy[axis] = 0; copy[axis] < copies_along(axis); ++copy[axis]) more.push_back(copy);
    }
    all = std::move(more);
  };
  for (int axis = stage.parallel; axis < stage.rank() + stage.parallel; ++axis) {
    if (axis % stage.rank() != stage.lane_axis) unroll(axis % stage.rank());
  }
  unroll(stage.lane_axis);
  return all;
}

int StageBody::live_lanes(const Copy& copy) const {
  const int axis = context_.stage.lane_axis;
  const int64_t lanes = context_.indexer.lanes();
  return axis < 0 ? 1 : static_cast<int>(std::min(lanes, patch_.spans[axis].count - copy[axis] * lanes));
}

uint64_t StageBody::key(tile::ValueId id, const Copy& copy) const {
  uint64_t number = id;
  for (int axis = 0; axis < context_.stage.rank(); ++axis) {
    number = number * std::max(context_.stage.axes[axis].unroll, copies_along(axis)) +
             (holds(context_.varies[id], axis) ? copy[axis] : 0);
  }
  return number;
}

Index StageBody::at(const Index& index, const Copy& copy) {
  return index.substitute([&](const Atom& atom) {
    if (atom.id >= tile::kFirstDynamic)
      return Indexer::variable(value(atom.id - tile::kFirstDynamic, copy), atom.range);
    if (atom.id >= tile::kFirstTile) return context_.tiles[atom.id - tile::kFirstTile];
    const Patch::Span& span = patch_.spans[atom.id];
    if (atom.id != context_.stage.lane_axis || context_.indexer.lanes() == 1) return span.position(copy[atom.id]);
    return span.start + int64_t{copy[atom.id]} * context_.indexer.lanes() + Index::variable(kLane, live_lanes(copy));
  });
}

Region StageBody::at(const Region& region, const Copy& copy) {
  return region.transformed([&](const Index& bound) { return at(bound, copy); });
}

Region StageBody::owned(const Copy& copy, AxisSet axes) const {
  Region region;
  for (int axis = 0; axis < context_.stage.rank(); ++axis) {
    if (holds(axes, axis)) region.intersect(patch_.spans[axis].owned(copy[axis]));
  }
  return region;
}

ActiveLanes StageBody::lanes_in(const Region& region, const Copy& copy) {
  return context_.indexer.lanes_in(at(region, copy), live_lanes(copy));
}

std::vector<Copy> StageBody::run_around(const Copy& copy, int tensor, const Index& position, const Region& region) {
  const int64_t most = context_.target.vector_bytes / bytes_of(context_.kernel.arrays[tensor].dtype);
  const auto is_aligned_run = [&](const std::vector<Copy>& run, int axis) {
    const Index start = at(position, run[0]);
    const int64_t width = std::ssize(run);
    const auto joins = [&](const Copy& next) {
      const auto agrees = [&](const Index& bound) { return at(bound, next) / width == at(bound, run[0]) / width; };
      return at(position, next) == start + (next[axis] - run[0][axis]) &&
             std::ranges::all_of(region.bounds(), agrees) &&
             patch_.spans[axis].owned(next[axis]) == patch_.spans[axis].owned(run[0][axis]);
    };
    return start % width == Index(0) && std::all_of(run.begin() + 1, run.end(), joins);
  };
  for (int axis = 0; axis < context_.stage.rank(); ++axis) {
    if (!position.uses(axis)) continue;
    for (auto width = static_cast<int>(std::gcd(patch_.spans[axis].run, most)); width > 1; width /= 2) {
      std::vector<Copy> run(width, copy);
      for (int next = 0; next < width; ++next) run[next][axis] += next - copy[axis] % width;
      if (is_aligned_run(run, axis)) return run;
    }
  }
  return {copy};
}

int StageBody::consecutive_axis(const Index& position) const {
  AxisSet indirect = 0;
  position.for_each_atom([&](const Atom& atom) {
    if (atom.id >= tile::kFirstDynamic) indirect |= context_.varies[atom.id - tile::kFirstDynamic];
  });
  for (int axis = 0; axis < context_.stage.rank(); ++axis) {
    const bool is_vectorised = axis == context_.stage.lane_axis && context_.indexer.lanes() > 1;
    if (!is_vectorised && !holds(indirect, axis) && patch_.spans[axis].count > 1 && position.factor_of(axis) == 1 &&
        position.is_linear_in(axis)) {
      return axis;
    }
  }
  return -1;
}

ArrayAccess StageBody::array(int number) const { return context_.array(number, context_.kernel.arrays[number].dtype); }

/// A masked load from an unmapped page costs a CPU hundreds of nanoseconds, even with no lane active. So where padding
/// is wide, a vector that lies wholly in it is pointed at the array's start.
Index StageBody::load_position(const tile::Value& value, const Copy& copy) {
  constexpr int64_t kFewestToStray = 4096;
  constexpr int64_t kMostInsideForEachOutside = 16;
  Indexer& indexer = context_.indexer;
  Index position = at(value.indices[0], copy);
  const Index start = position.substitute(kLane, 0);
  const Range span = value.indices[0].range();
  if (!indexer.is_vector(position) || indexer.is_vector(start) || span.high - span.low < kFewestToStray)
    return position;

  Region touches;
  for (const Index& bound : value.region.bounds()) {
    if (-bound.range().low < bound.range().high / kMostInsideForEachOutside + indexer.lanes()) continue;
    const Index here = at(bound, copy);
    const Index at_best = here.substitute(kLane, here.factor_of(kLane) > 0 ? live_lanes(copy) - 1 : 0);
    if (here.is_linear_in(kLane) && !indexer.is_vector(at_best)) touches.require(at_best);
  }
  if (touches.is_everywhere() || touches.is_empty() || !position.is_linear_in(kLane)) return position;
  Builder& builder = context_.builder;
  const Reg first = indexer.value(start);
  const Reg chosen = builder.select(indexer.condition(touches), first, builder.number(first, 0));
  const Range range{std::min<int64_t>(start.range().low, 0), std::max<int64_t>(start.range().high, 0)};
  return position - start + Indexer::variable(chosen, range);
}

Reg StageBody::load(const tile::Value& value, const Copy& copy) {
  Builder& builder = context_.builder;
  const int axis = value.region.is_everywhere() ? consecutive_axis(value.indices[0]) : -1;
  const Neighbours neighbours = axis < 0 ? Neighbours{} : Neighbours{copy[axis], copies_along(axis)};
  const Index position = load_position(value, copy);
  const ActiveLanes active = lanes_in(value.region, copy);
  Reg loaded = array(value.tensor).load(position, active, neighbours);
  // A load that is the same in every lane comes back as one scalar, whichever lanes asked for it.
  if (!builder.type(loaded).is_vector() && (active.first > 0 || active.end < live_lanes(copy))) {
    loaded = builder.select(context_.indexer.mask({active.first, active.end}, context_.indexer.lanes()), loaded,
                            builder.number(loaded, 0));
  }
  return value.dtype == DType::Bool ? builder.map(ScalarOp::Ne, {loaded, builder.number(loaded, 0)}) : loaded;
}

void StageBody::load_run(tile::ValueId id, const Copy& copy) {
  Builder& builder = context_.builder;
  const tile::Value& value = context_.stage.values[id];
  const std::vector<Copy> run = run_around(copy, value.tensor, value.indices[0], value.region);
  const Reg condition = context_.indexer.condition(at(value.region, run[0]));
  const std::vector<Reg> loaded =
      array(value.tensor).load_run(at(value.indices[0], run[0]), static_cast<int>(run.size()), condition);
  for (size_t next = 0; next < run.size(); ++next) {
    const Reg x = loaded[next];
    set(id, run[next], value.dtype == DType::Bool ? builder.map(ScalarOp::Ne, {x, builder.number(x, 0)}) : x);
  }
}

Reg StageBody::compute(const tile::Value& value, const Copy& copy) {
  Builder& builder = context_.builder;
  Arithmetic arithmetic(builder, context_.target);
  switch (value.kind) {
    case Kind::Constant: return arithmetic.constant(value.constant);
    case Kind::Iota: return builder.cast(context_.indexer.value(at(value.indices[0], copy)), value.dtype);
    case Kind::Load: return load(value, copy);
    case Kind::Argument: {
      const Reg bits = builder.pure({.opcode = Opcode::Argument, .type = {DType::U64}, .number = value.tensor});
      return builder.bitcast(builder.cast(bits, bytes_of(value.dtype) == 8 ? DType::U64 : DType::U32),
                             carrier_of(value.dtype));
    }
    case Kind::Mask: {
      const ActiveLanes active = lanes_in(value.region, copy);
      const bool is_whole = active.first == 0 && active.end == live_lanes(copy);
      const Reg mask = is_whole ? active.condition : context_.indexer.mask(active, context_.indexer.lanes());
      return mask == kNone ? builder.integer(DType::Bool, 1) : mask;
    }
    case Kind::Map: {
      std::vector<Reg> operands;
      for (const tile::ValueId operand : value.operands) operands.push_back(this->value(operand, copy));
      return arithmetic.apply(value.op, context_.stage.values[value.operands.back()].dtype, value.dtype, operands);
    }
    default: bug("an accumulator is read inside its own loop");
  }
}

Reg StageBody::value(tile::ValueId id, const Copy& copy) {
  const uint64_t number = key(id, copy);
  if (const auto found = known_.find(number); found != known_.end()) return found->second;
  // A value that every lane shares is computed as if for the first copy, which has the most lanes.
  Copy own = copy;
  for (int axis = 0; axis < context_.stage.rank(); ++axis)
    own[axis] = holds(context_.varies[id], axis) ? copy[axis] : 0;
  if (context_.target.is_simt() && context_.stage.values[id].is(Kind::Load)) {
    load_run(id, own);
  } else {
    set(id, own, compute(context_.stage.values[id], own));
  }
  return known_[number];
}

Reg StageBody::stored_value(const tile::Store& store, const Copy& copy, const Index& position) {
  const DType dtype = context_.stage.values[store.value].dtype;
  Arithmetic arithmetic(context_.builder, context_.target);
  Reg reg = value(store.value, copy);
  if (dtype == DType::Bool) reg = arithmetic.cast(reg, dtype, DType::U32);
  if (!store.adds) return reg;
  return arithmetic.apply(ScalarOp::Add, dtype, dtype, {array(store.tensor).reload(position, live_lanes(copy)), reg});
}

void StageBody::store(const tile::Store& store, AxisSet axes) {
  if (context_.target.is_simt()) return store_runs(store, axes);
  const int axis = consecutive_axis(store.indices[0]);
  for (Copy copy : copies(axis < 0 ? axes : axes & ~(AxisSet{1} << axis))) {
    const Index position = at(store.indices[0], copy);
    std::vector<Reg> values;
    for (int next = 0; next < (axis < 0 ? 1 : copies_along(axis)); ++next) {
      if (axis >= 0) copy[axis] = next;
      values.push_back(stored_value(store, copy, position + next));
    }
    array(store.tensor).store(position, std::move(values), live_lanes(copy));
  }
}

void StageBody::store_runs(const tile::Store& store, AxisSet axes) {
  std::set<Copy> done;
  for (const Copy& copy : copies(axes)) {
    if (done.contains(copy)) continue;
    const std::vector<Copy> run = run_around(copy, store.tensor, store.indices[0], {});
    done.insert(run.begin(), run.end());
    const Index position = at(store.indices[0], run[0]);
    context_.builder.when(context_.indexer.condition(owned(copy, ~AxisSet{0})), [&] {
      std::vector<Reg> values;
      for (const Copy& each : run) values.push_back(stored_value(store, each, position + std::ssize(values)));
      array(store.tensor).store_run(position, std::move(values));
    });
  }
}

void StageBody::prefetch() {
  for (const auto& [tensor, position, is_for_each_copy] : context_.stage.prefetches) {
    const AxisSet axes = is_for_each_copy ? tile::dependence(position, context_.varies) : 0;
    for (const Copy& copy : copies(axes)) array(tensor).prefetch(at(position, copy).substitute(kLane, 0));
  }
}

void StageBody::store() {
  const tile::Stage& stage = context_.stage;
  const AxisSet axes = stage.kind == tile::Stage::Kind::Reduce ? ~stage.serial_axes() : ~AxisSet{0};
  for (const Copy& copy : copies(axes)) {
    for (const tile::Store& each : stage.stores) {
      value(each.value, copy);
      at(each.indices[0], copy);
    }
  }
  context_.builder.when(context_.indexer.condition(patch_.owned), [&] {
    for (const tile::Store& each : stage.stores) store(each, axes);
  });
}

}  // namespace tjit::loop
