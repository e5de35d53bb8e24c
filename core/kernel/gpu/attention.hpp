#pragma once

#include "core/kernel/stage_body.hpp"

namespace tjit::loop {

/// Runs a Blend on the current tile, a block of keys at a time, and never stores the scores. Weights are taken relative
/// to each row's largest score so far, and the sums are scaled down whenever that grows.
void run_attention(StageContext context);

}  // namespace tjit::loop
