#pragma once

#include <vector>

#include "core/pipeline/agenda.hpp"
#include "core/schedule/schedule.hpp"

namespace tjit {

/// A procedure before it has code. Its buffers are still the agenda's.
struct ScheduledProcedure {
  plan::Procedure outline;
  std::vector<tile::Step> steps;
  std::vector<Decision> decisions;
  std::vector<Job::Result> results;  ///< Where its steps leave each result, before any swap.
};

struct ScheduledAgenda {
  std::vector<ScheduledProcedure> procedures;  ///< The set-up, and then the routines.
  std::vector<plan::Buffer> buffers;           ///< The agenda's, and those that scheduling added.
  tile::Tensors tensors;
};

/// Schedules each task, and moves the work on weights alone to the set-up.
ScheduledAgenda schedule_agenda(const Agenda& agenda, const ScheduleOptions& options);

/// Each step under a comment with its number, and each stage under one with its origins.
std::string to_string(const ScheduledAgenda& scheduled, const Graph& graph);

}  // namespace tjit
