#pragma once

#include <vector>

#include "core/schedule/build_stages.hpp"
#include "core/schedule/in_place.hpp"
#include "core/schedule/pack_operands.hpp"

namespace tjit {

struct Schedule {
  std::vector<tile::Step> steps;  ///< In order, with every kernel finished.
  std::vector<tile::Update> swaps;
  std::vector<Decision> decisions;
};

/// Turns the jobs of one graph into kernels. They share a table of tensors, and the weights prepared for any of them.
class Scheduler {
 public:
  Scheduler(const Graph& graph, ScheduleOptions options) : graph_(graph), options_(std::move(options)) {}

  Schedule schedule(const Job& job, const std::vector<tile::Update>& updates = {});
  /// The steps that fill the prepared tensors of every job so far.
  Schedule preparation();
  const tile::Tensors& tensors() const { return tensors_; }

 private:
  void lay_out(tile::Kernel& kernel) const;

  const Graph& graph_;
  ScheduleOptions options_;
  tile::Tensors tensors_;
  tile::Preparation preparation_;
};

}  // namespace tjit
