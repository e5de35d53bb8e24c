#pragma once

#include <string>

#include "core/pipeline/backend.hpp"
#include "core/pipeline/generate.hpp"
#include "core/pipeline/stopwatch.hpp"
#include "core/runtime/cache.hpp"

namespace tjit {

struct Build {
  plan::Plan plan;  ///< With a binary for each module.
  bool plan_was_cached = false;
  int modules_compiled = 0;  ///< The others were cached.
};

/// Generates the plan and compiles its modules on all cores. The cache holds whole plans, which spare both, and single
/// binaries, which serve any program that has the same kernels.
Build build(const Program& program, const Target& target, const Toolchain& toolchain, GenerateOptions options,
            const Cache& cache, StageTimes& times);

/// A key for all that decides a program's results on one target.
std::string meaning_of(const Program& program, const GenerateOptions& options);

}  // namespace tjit
