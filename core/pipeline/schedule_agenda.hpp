#pragma once

#include <vector>

#include "core/pipeline/agenda.hpp"
#include "core/schedule/schedule.hpp"

namespace tjit {

/// A procedure before it has code. Its buffers are still the agenda's.
struct ScheduledProcedure {
  plan::Procedure outline;
  std::vector<tile::Step> steps;
};

struct ScheduledAgenda {
  std::vector<ScheduledProcedure> procedures;  ///< The set-up, and then the routines.
  std::vector<plan::Buffer> buffers;           ///< The agenda's, and those that scheduling added.
  tile::Tensors tensors;
};

/// Schedules each task, and moves the work on weights alone to the set-up.
ScheduledAgenda schedule_agenda(const Agenda& agenda, const ScheduleOptions& options);

std::string to_string(const ScheduledAgenda& scheduled);

}  // namespace tjit
