#pragma once

#include <vector>

#include "core/schedule/job.hpp"

namespace tjit {

struct Stages {
  std::vector<tile::Step> steps;  ///< In order. Each kernel has one stage and no grid yet.
  std::vector<Decision> decisions;
};

/// Asks of each node, users first, whether to compute it where it is used or to store it. Each stored node gets a
/// tensor and a stage, which takes in all that is computed for it.
Stages build_stages(const Graph& graph, const Job& job, const ScheduleOptions& options, tile::Tensors& tensors);

}  // namespace tjit
