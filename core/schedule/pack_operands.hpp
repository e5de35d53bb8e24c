#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/schedule/job.hpp"

namespace tjit::tile {

/// Fixed tensors in the layouts that kernels want, to be made once before the first step.
struct Preparation {
  std::vector<Stage> stages;
  std::map<std::string, TensorId> known;
};

/// Copies what a CPU's reductions read again and again into the order and the type in which they read it. The copy is
/// a stage of its own, which consecutive tiles share; or, for a fixed tensor, part of the preparation.
void pack_operands(Kernel& kernel, Tensors& tensors, const ScheduleOptions& options, Preparation& preparation);

}  // namespace tjit::tile
