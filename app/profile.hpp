#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/frontend/load.hpp"
#include "core/runtime/linked_plan.hpp"

namespace tjit::app {

double median_of(std::span<const double> sorted);

/// The median time of each launch of some routines, taken in steps that wait after every launch.
class Profile {
 public:
  Profile() = default;
  /// Takes at most `runs` steps of each turn.
  Profile(LinkedPlan& linked, const std::vector<RoutineRun>& turns, int64_t runs);

  std::string table() const;
  Tree describe() const;

 private:
  struct Row {
    std::string routine;
    plan::Kernel work;
    std::vector<std::string> nodes;
    double milliseconds = 0;
  };

  std::vector<Row> rows_;
  double milliseconds_ = 0;
};

}  // namespace tjit::app
