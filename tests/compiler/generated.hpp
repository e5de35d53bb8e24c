#pragma once

#include <map>
#include <string>

#include "backends/cpu/dialect.hpp"
#include "backends/cuda/dialect.hpp"
#include "core/frontend/load.hpp"
#include "core/pipeline/generate.hpp"
#include "tests/scratch.hpp"

namespace tjit {

// Fixed, so that what the tests expect does not depend on the machine that runs them.
inline const Target kCpu{.name = "avx512", .vector_bytes = 64, .vector_registers = 32, .cache_bytes = 1 << 20};
inline const Target kGpu{.name = "sm_90",
                         .warp_threads = 32,
                         .max_group_threads = 1024,
                         .max_items = INT32_MAX,
                         .cache_bytes = 48 << 10,
                         .max_scratch_bytes = 227 << 10,
                         .processors = 132,
                         .has_matmul_library = true,
                         .has_matrix_unit = true};

/// What the compiler makes of a graph whose values have types and no data.
struct Generated {
  Generated(const std::string& graph, const Target& target, const GenerateOptions& options = {}) {
    const Scratch scratch;
    const LoadedGraph loaded = load_graph(scratch.write("g.toml", graph), {.sources_optional = true});
    plan = generate(loaded.program, target, target.is_simt() ? cuda_dialect() : c_dialect(target), options,
                    [&](std::string_view stage, const auto& text) { stages[std::string(stage)] = text(); });
  }

  const plan::Procedure& step() const { return plan.routines.at(0); }

  plan::Plan plan;
  std::map<std::string, std::string> stages;
};

}  // namespace tjit
