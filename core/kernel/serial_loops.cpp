#include "core/kernel/serial_loops.hpp"

#include <algorithm>

#include "core/kernel/accumulators.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

using StageKind = tile::Stage::Kind;

/// The most terms that one f32 accumulator takes before rounding errors add up, and then the most partial sums.
constexpr int64_t kTermsInARun = 256;
constexpr int64_t kRunsInASum = 96;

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
        accumulators.add(body, valid_);
        if (stage_.kind != StageKind::Reduce) body.store();
      });
      return;
    }
    const int axis = loops_[depth].axis;
    const int64_t whole = stage_.axes[axis].extent / stage_.step(axis);
    run_steps(depth, 0, 0, steps_within_limit(context_, axis, whole), accumulators);
    if (stage_.axes[axis].extent % stage_.step(axis) == 0) return;
    const Region needed = where_needed(context_, axis, whole * stage_.step(axis));
    context_.builder.when(context_.indexer.condition(needed), [&] { run_rest(depth, whole, accumulators); });
  }

 private:
  struct SerialLoop {
    int axis;
    std::vector<int64_t> runs;  ///< The steps that share an accumulator, at each level from the outermost in.
  };

  void plan_runs() {
    int64_t room = kTermsInARun;
    for (int axis = stage_.parallel; axis < stage_.rank(); ++axis)
      room /= axis == stage_.lane_axis ? 1 : stage_.axes[axis].unroll;
    for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop) {
      const int64_t steps = ceil_div(stage_.axes[loop->axis].extent, stage_.step(loop->axis));
      int64_t run = 1;
      for (; ceil_div(steps, run) > room; room = kRunsInASum)
        loop->runs.insert(loop->runs.begin(), run *= std::max<int64_t>(room, 1));
      room /= ceil_div(steps, run);
    }
  }

  /// Which of the threads that share an axis this one is.
  Index thread_along(int axis) const { return axis == stage_.lane_axis ? context_.thread % stage_.lanes : 0; }
  int64_t threads_along(int axis) const {
    return axis == stage_.lane_axis && context_.target.is_simt() ? stage_.lanes : 1;
  }

  void run_steps(size_t depth, size_t level, const Index& first, const Index& count, const Accumulators& accumulators) {
    const auto& [axis, runs] = loops_[depth];
    if (level == runs.size()) {
      const int64_t own = stage_.step(axis) / threads_along(axis);
      context_.indexer.loop(0, count, [&, serial = axis](const Index& step) {
        patch_.spans[serial] = {(first + step) * stage_.step(serial) + thread_along(serial) * own, own};
        run(depth + 1, accumulators);
      });
      return;
    }
    const int64_t length = runs[level];
    context_.indexer.loop(0, (count + length - 1) / length, [&](const Index& number) {
      const Accumulators partial = accumulators.partial();
      run_steps(depth, level + 1, first + number * length, min(count - number * length, length), partial);
      accumulators.absorb(partial);
    });
  }

  /// The last, partial step: fewer copies and lanes on a CPU, and fewer threads on a GPU.
  void run_rest(size_t depth, int64_t whole, const Accumulators& accumulators) {
    const int axis = loops_[depth].axis;
    const tile::Axis& along = stage_.axes[axis];
    if (threads_along(axis) == 1) {
      patch_.spans[axis] = {whole * stage_.step(axis), along.extent % stage_.step(axis)};
      return run(depth + 1, accumulators);
    }
    const Index group = thread_along(axis) + whole * stage_.lanes;
    const int64_t last = along.extent / along.unroll - 1;
    const Region owned = patch_.owned;
    patch_.spans[axis] = {min(group, last) * along.unroll, along.unroll};
    valid_ = Region::where(last - group);
    patch_.owned.intersect(valid_);
    run(depth + 1, accumulators);
    patch_.owned = owned;
    valid_ = {};
  }

  const StageContext& context_;
  const tile::Stage& stage_;
  Patch& patch_;
  std::vector<SerialLoop> loops_;
  Region valid_;
};

}  // namespace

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
  const bool crosses_lanes = stage.is_serial(stage.lane_axis);
  if (crosses_lanes)
    patch.spans[stage.lane_axis].count = int64_t{stage.axes[stage.lane_axis].unroll} * context.indexer.lanes();
  const Accumulators accumulators(context, patch);
  Patch inside = patch;
  context.builder.when(stage.rarely_loops() ? any_sum_is_needed(context, patch) : kNone,
                       [&] { SerialLoops(context, inside).run(0, accumulators); });
  if (stage.kind != StageKind::Reduce) return;
  if (crosses_lanes) {
    patch.spans[stage.lane_axis].count = 1;
    patch.owned.require(-(context.thread % stage.lanes));
  }
  StageBody body(context, patch);
  accumulators.finish(body);
  body.store();
}

}  // namespace tjit::loop
