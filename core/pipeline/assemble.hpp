#pragma once

#include "core/pipeline/generate.hpp"
#include "core/pipeline/schedule_agenda.hpp"

namespace tjit {

/// Turns steps into launches, tensors into buffers and kernels into source code. Buffers that nothing uses are left
/// out.
plan::Plan assemble(ScheduledAgenda scheduled, const Target& target, const Dialect& dialect,
                    const GenerateOptions& options);

}  // namespace tjit
