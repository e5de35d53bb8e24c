#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/graph/program.hpp"
#include "core/plan/plan.hpp"
#include "core/target/target.hpp"

namespace tjit {

struct Dialect;
struct Provenance;

struct GenerateOptions {
  bool optimise = true;  ///< Otherwise, one plain kernel for each primitive.
  bool allow_tf32 = false;
  bool repeats = false;  ///< Enough steps will run to repay packing the weights beforehand. Never changes a result.
  int modules = 1;       ///< The most source files to spread the kernels over.
};

/// Hears of each stage as it ends, and may ask for its result as text.
using StageObserver = std::function<void(std::string_view stage, const std::function<std::string()>& text)>;

/// The compiler proper: from a program to launches and source code. It leaves temporaries unplaced and modules unbuilt.
/// Asking for the provenance changes nothing in the plan.
plan::Plan generate(const Program& program, const Target& target, const Dialect& dialect,
                    const GenerateOptions& options, const StageObserver& observe, Provenance* provenance = nullptr);

}  // namespace tjit
