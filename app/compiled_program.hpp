#pragma once

#include "app/options.hpp"

namespace tjit::app {

/// A run may ask for another program than a folder was compiled for, and still do with its code: it may pick some of
/// the routines, or give an input or a state that has an `init`, as resuming does. The result is then the same run of
/// the folder's program, in which such a variable has a `load` besides its `init`. Otherwise it is `wanted`.
LoadedGraph as_compiled(const CompiledFolder& folder, const std::string& source, LoadedGraph wanted);

}  // namespace tjit::app
