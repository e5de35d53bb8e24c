#include "core/kernel/serial_loops.hpp"

#include <algorithm>
#include <numeric>

#include "core/support/backwards.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

using StageKind = tile::Stage::Kind;

bool has_float_sum(const tile::Stage& stage) {
  return stage.kind == StageKind::Reduce && std::ranges::any_of(stage.values, [](const tile::Value& value) {
           return value.is(tile::Value::Kind::Accumulate) && value.reduction == Reduction::Sum && is_float(value.dtype);
         });
}

/// For a stage that rarely loops: whether any lane of any copy in the patch needs its sum.
Reg any_sum_is_needed(const StageContext& context, const Patch& patch) {
  Builder& builder = context.builder;
  StageBody body(context, patch);
  Reg can_skip = builder.integer(DType::Bool, 1);
  for (const tile::Value& value : context.stage.values) {
    if (!value.is(tile::Value::Kind::Accumulate)) continue;
    for (const Copy& copy : body.copies(~context.stage.serial_axes()))
      can_skip = builder.map(ScalarOp::And, {can_skip, body.value(value.operands[1], copy)});
  }
  Reg needs = builder.select(can_skip, builder.integer(DType::I32, 0), builder.integer(DType::I32, 1));
  for (int distance = builder.type(needs).lanes / 2; distance > 0; distance /= 2)
    needs =
        builder.map(ScalarOp::Or, {needs, builder.shuffle(needs, needs, [&](int lane) { return lane ^ distance; })});
  return builder.map(ScalarOp::Ne, {builder.extract(needs, 0), builder.integer(DType::I32, 0)});
}

class SerialLoops {
 public:
  SerialLoops(const StageContext& context, Patch& patch) : context_(context), stage_(context.stage), patch_(patch) {
    for (int axis = stage_.parallel; axis < stage_.rank(); ++axis) {
      if (axis != stage_.lane_axis) loops_.push_back({axis, {}});
    }
    if (stage_.is_serial(stage_.lane_axis)) loops_.push_back({stage_.lane_axis, {}});
    if (has_float_sum(stage_)) plan_runs();
  }

  void run(size_t depth, const Accumulators& accumulators) {
    if (depth == loops_.size()) {
      StageBody body(context_, patch_);
      context_.builder.when(body.is_stored(), [&] {
        body.prefetch();
        accumulators.add(body);
        if (stage_.kind != StageKind::Reduce) body.store();
      });
      return;
    }
    const int axis = loops_[depth].axis;
    const int64_t whole = stage_.axes[axis].extent / stage_.step(axis);
    loops_[depth].runs.run(context_.indexer, steps_within_limit(context_, axis, whole), accumulators,
                           [&](const Index& step, const Accumulators& partial) {
                             cover(axis, step, stage_.step(axis));
                             run(depth + 1, partial);
                           });
    if (stage_.axes[axis].extent % stage_.step(axis) == 0) return;
    const Region needed = where_needed(context_, axis, whole * stage_.step(axis));
    context_.builder.when(context_.indexer.condition(needed), [&] {
      cover(axis, whole, stage_.axes[axis].extent % stage_.step(axis));
      run(depth + 1, accumulators);
    });
  }

 private:
  struct SerialLoop {
    int axis;
    Runs runs;
  };

  void plan_runs() {
    constexpr int64_t kMostTerms = 256;
    int64_t room = kMostTerms;
    for (int axis = stage_.parallel; axis < stage_.rank(); ++axis)
      room /= axis == stage_.lane_axis && stage_.lanes > 1 ? 1 : stage_.axes[axis].unroll;
    for (SerialLoop& loop : backwards(loops_))
      loop.runs = Runs(ceil_div(stage_.axes[loop.axis].extent, stage_.step(loop.axis)), room);
  }

  /// Points the patch at the first `count` elements of a step.
  void cover(int axis, const Index& step, int64_t count) {
    Patch::Span& span = patch_.spans[axis];
    span = {step * stage_.step(axis), count};
    if (!context_.target.is_simt()) return;
    span = context_.span(axis, span.start);
    if (count == stage_.step(axis)) {
      span.end.reset();
    } else if (stage_.axes[axis].threads == 1) {
      span = {span.start, count, std::gcd(span.run, count), std::gcd(span.run, count)};
    } else {
      span.count = ceil_div(count, span.stride) * span.run;
    }
  }

  const StageContext& context_;
  const tile::Stage& stage_;
  Patch& patch_;
  std::vector<SerialLoop> loops_;
};

}  // namespace

Runs::Runs(int64_t steps, int64_t& room) {
  constexpr int64_t kMostPartialSums = 96;
  int64_t length = 1;
  for (; ceil_div(steps, length) > room; room = kMostPartialSums)
    lengths_.insert(lengths_.begin(), length *= std::max<int64_t>(room, 1));
  room /= ceil_div(steps, length);
}

void Runs::run(Indexer& indexer, const Index& steps, const Accumulators& accumulators, const Body& body,
               int unroll) const {
  if (lengths_.empty())
    return indexer.loop(
        0, steps, [&](const Index& step) { body(step, accumulators); }, unroll);
  const int64_t length = lengths_[0];
  Runs inner;
  inner.lengths_.assign(lengths_.begin() + 1, lengths_.end());
  indexer.loop(
      0, (steps + length - 1) / length,
      [&](const Index& number) {
        const Accumulators partial = accumulators.partial();
        inner.run(
            indexer, min(steps - number * length, length), partial,
            [&](const Index& step, const Accumulators& own) { body(number * length + step, own); }, unroll);
        accumulators.absorb(partial);
      },
      unroll);
}

Index steps_within_limit(const StageContext& context, int axis, const Index& steps) {
  const std::optional<Index>& limit = context.stage.axes[axis].limit;
  const int64_t step = context.stage.step(axis);
  return limit ? min(steps, (context.on_tile(*limit) + step - 1) / step) : steps;
}

Region where_needed(const StageContext& context, int axis, int64_t start) {
  const std::optional<Index>& limit = context.stage.axes[axis].limit;
  return limit ? Region::where(context.on_tile(*limit) - start - 1) : Region();
}

void run_patch(const StageContext& context, Patch patch) {
  const tile::Stage& stage = context.stage;
  const bool crosses_lanes = stage.is_serial(stage.lane_axis) && stage.lanes > 1;
  if (crosses_lanes) patch.spans[stage.lane_axis].count = stage.step(stage.lane_axis);
  const Accumulators accumulators(context, patch);
  Patch inside = patch;
  context.builder.when(stage.rarely_loops() ? any_sum_is_needed(context, patch) : kNone,
                       [&] { SerialLoops(context, inside).run(0, accumulators); });
  if (stage.kind != StageKind::Reduce) return;
  if (crosses_lanes) patch.spans[stage.lane_axis].count = 1;
  for (int axis = stage.parallel; axis < stage.rank(); ++axis) patch.owned.require(-context.along[axis]);
  StageBody body(context, patch);
  accumulators.finish(body);
  body.store();
}

}  // namespace tjit::loop
