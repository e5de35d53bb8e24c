#include "core/schedule/schedule.hpp"

#include "core/schedule/choose_layouts.hpp"
#include "core/schedule/choose_tiles.hpp"
#include "core/schedule/finish_kernel.hpp"
#include "core/schedule/fuse_stages.hpp"
#include "core/schedule/gpu/map_threads.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/schedule/map_axes.hpp"
#include "core/schedule/normalise_axes.hpp"
#include "core/schedule/plan_prefetches.hpp"
#include "core/schedule/skip_masked.hpp"
#include "core/schedule/turn_locals.hpp"

namespace tjit {
namespace {

using namespace tile;

bool writes_pinned(const Kernel& kernel, const Tensors& tensors) {
  return std::ranges::any_of(kernel.stages,
                             [&](const Stage& stage) { return tensors[stage.stores[0].tensor].is_pinned; });
}

template <class Visit>
void for_each_kernel(std::vector<Step>& steps, const Visit& visit) {
  for (Step& step : steps) {
    if (auto* kernel = std::get_if<Kernel>(&step)) visit(*kernel);
  }
}

}  // namespace

void Scheduler::lay_out(Kernel& kernel) const {
  Stage& stage = kernel.stages[0];
  if (is_whole_group(kernel)) return;
  stage = normalise_axes(std::move(stage), tensors_);
  if (!options_.target.is_simt()) {
    stage = with_longer_rows(std::move(stage), tensors_);
    map_axes(stage, tensors_, options_.target);
  } else if (options_.fuses && map_product(kernel, tensors_, options_)) {
    return;
  } else {
    map_threads(stage, tensors_, options_.target);
  }
  give_grid(kernel);
}

Schedule Scheduler::schedule(const Job& job, const std::vector<Update>& updates) {
  const Target& target = options_.target;
  auto [steps, decisions] = build_stages(graph_, job, options_, tensors_);
  if (options_.fuses && !target.is_simt()) choose_layouts(steps, tensors_);
  if (target.is_simt()) map_attention(steps, tensors_, options_);
  for_each_kernel(steps, [&](Kernel& kernel) { lay_out(kernel); });
  if (options_.fuses) steps = fuse_stages(std::move(steps), tensors_, target);
  coalesce_copies(steps, tensors_);
  for_each_kernel(steps, [&](Kernel& kernel) {
    if (is_whole_group(kernel)) return;
    if (!writes_pinned(kernel, tensors_)) {
      merge_stages(kernel, tensors_, target);
      if (!target.is_simt()) turn_locals(kernel, tensors_, target);
    }
    choose_tiles(kernel, tensors_, options_);
    if (!options_.fuses || target.is_simt()) return;
    skip_masked(kernel, tensors_);
    pack_operands(kernel, tensors_, options_, preparation_);
    plan_prefetches(kernel, tensors_, target);
  });
  std::vector<Update> swaps = update_in_place(steps, tensors_, updates);
  for_each_kernel(steps, [&](Kernel& kernel) { finish_kernel(kernel, tensors_); });
  return {std::move(steps), std::move(swaps), std::move(decisions)};
}

Schedule Scheduler::preparation() {
  Schedule result;
  for (const Stage& stage : preparation_.stages) {
    Kernel kernel{.stages = {stage}};
    lay_out(kernel);
    choose_tiles(kernel, tensors_, options_);
    finish_kernel(kernel, tensors_);
    result.steps.emplace_back(std::move(kernel));
  }
  return result;
}

}  // namespace tjit
