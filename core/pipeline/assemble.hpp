#pragma once

#include "core/pipeline/generate.hpp"
#include "core/pipeline/schedule_agenda.hpp"

namespace tjit {

struct Assembly {
  plan::Plan plan;
  std::vector<int> of_buffer;  ///< The plan's number for each of the agenda's buffers, or -1.
  std::vector<int> of_tensor;  ///< And for each tensor.
};

/// Turns steps into launches, tensors into buffers and kernels into source code. Buffers that nothing uses are left
/// out. It takes the steps and the outlines out of `scheduled`.
Assembly assemble(ScheduledAgenda& scheduled, const Target& target, const Dialect& dialect,
                  const GenerateOptions& options);

}  // namespace tjit
