#pragma once

#include <optional>
#include <string>

#include "app/job.hpp"
#include "app/options.hpp"

/// What `tjit compile` writes: a folder that can be moved, and that runs with no compiler. Besides the plan it holds
/// the graph file, its values and the flags, so that any tjit on any hardware can compile it again.
namespace tjit::app {

/// Into `options.out`.
void write_compiled_folder(const Options& options, const Job& job, const plan::Plan& plan);

/// If GRAPH is such a folder, the options for its source graph: the recorded ones, overridden by those given now.
Options with_compiled_folder(Options options);

/// If the run picks some of the routines in a compiled folder, the same run of the whole program that its plan is for.
LoadedGraph with_compiled_routines(const Options& options, LoadedGraph chosen);

/// Nothing if the plan there is damaged, in another format, or for another program.
std::optional<plan::Plan> read_compiled_plan(const std::string& folder, const Program& program,
                                             const GenerateOptions& options);

}  // namespace tjit::app
