#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "core/support/tree.hpp"

namespace tjit {

class Stopwatch {
 public:
  double milliseconds() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }
  /// Gives the time so far, and starts again.
  double restart() {
    const Clock::time_point previous = std::exchange(start_, Clock::now());
    return std::chrono::duration<double, std::milli>(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The time that each stage of a run took. A stage starts when the one before it ends.
class StageTimes {
 public:
  void end(std::string_view stage) { stages_.push(Tree::record({{"stage", stage}, {"ms", stopwatch_.restart()}})); }
  const Tree& describe() const { return stages_; }

 private:
  Stopwatch stopwatch_;
  Tree stages_ = Tree::list();
};

}  // namespace tjit
