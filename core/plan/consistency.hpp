#pragma once

#include "core/graph/program.hpp"
#include "core/plan/plan.hpp"

namespace tjit::plan {

/// Whether all that a plan from outside refers to is there, in itself or in the program that it is said to be for.
/// Nothing can vouch for its code.
bool is_consistent(const Plan& plan, const Program& program);

}  // namespace tjit::plan
