#pragma once

#include "core/kernel/loop.hpp"
#include "core/target/target.hpp"

namespace tjit::loop {

/// Makes a kernel of `items` groups wait for the launches ahead of it. A short kernel asks for its weights first, so
/// that they arrive while it waits.
void start_early(Function& function, int64_t items, const Target& target);

}  // namespace tjit::loop
