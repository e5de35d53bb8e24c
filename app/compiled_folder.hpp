#pragma once

#include <string>
#include <variant>

#include "app/job.hpp"
#include "app/options.hpp"

/// What `tjit compile` writes: a folder that can be moved, and that runs with no compiler. Besides the plan it holds
/// the graph file, its values and the flags, so that any tjit on any hardware can compile it again.
namespace tjit::app {

/// Into `options.out`, where all the files are replaced together.
void write_compiled_folder(const Options& options, const Job& job, const plan::Plan& plan);

/// If GRAPH is such a folder, the options for its source graph: the recorded ones, overridden by those given now.
Options with_compiled_folder(Options options);

/// The folder's plan for this program, or else why it has none, in words that can follow the folder's name.
std::variant<plan::Plan, std::string> read_compiled_plan(const CompiledFolder& folder, const Program& program,
                                                         const GenerateOptions& options);

}  // namespace tjit::app
