#pragma once

#include "core/plan/plan.hpp"
#include "core/support/tree.hpp"

namespace tjit::plan {

/// The plan for people and scripts: buffers, kernels, and each procedure's launches and placements.
Tree describe(const Plan& plan);

/// The primitives that a plan was made from.
Tree describe(const Graph& graph);

}  // namespace tjit::plan
