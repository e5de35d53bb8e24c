#pragma once

#include "core/graph/computation.hpp"
#include "core/plan/plan.hpp"

namespace tjit {

/// Gives each launch its origins and its arithmetic, from the nodes of `scheduled` that it computes. A node of
/// `written`, the user's graph, that the rewrites dissolved counts for the launch that took it in.
void credit_launches(plan::Plan& plan, const Graph& written, const Computation& scheduled);

}  // namespace tjit
