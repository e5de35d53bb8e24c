#pragma once

#include <memory>

#include "core/runtime/driver.hpp"

namespace tjit::cpu {

/// Opens each of the plan's shared objects from memory, so the bytes that were checked are the bytes that run.
std::unique_ptr<driver::Code> load_code(const plan::Plan& plan);

/// Its kernels run on a team of `threads`, led by a thread of its own if it `overlaps`, and else by the caller.
std::unique_ptr<driver::Queue> make_queue(const driver::QueueOptions& options);

}  // namespace tjit::cpu
