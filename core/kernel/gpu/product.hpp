#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// Runs a stage that has panels on the current tile, with the next steps' panels arriving during each step's
/// arithmetic.
void run_product(StageContext context);

}  // namespace tjit::loop
