#pragma once

#include "core/kernel/loop.hpp"
#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::loop {

/// Makes a kernel wait for the launches ahead of it, and say when the next may start. A short kernel asks for its
/// weights first, so that they arrive while it waits.
void start_early(Function& function, const tile::Kernel& kernel, const Target& target);

}  // namespace tjit::loop
