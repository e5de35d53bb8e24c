#pragma once

#include "core/frontend/declarations.hpp"
#include "core/frontend/load.hpp"

namespace tjit {

/// Fills in the routines that the options choose, their runs and what they show, for the program that `builder` adds
/// to. Every state that has a first value joins the program, so that a checkpoint is whole whichever routines ran.
void add_routines(const Names& names, Declarations& declarations, Builder& builder, const LoadOptions& options,
                  LoadedGraph& graph);

}  // namespace tjit
