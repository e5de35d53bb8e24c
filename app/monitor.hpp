#pragma once

#include <string>
#include <vector>

#include "core/graph/program.hpp"
#include "core/pipeline/stopwatch.hpp"

namespace tjit::app {

/// Shows how one turn of a routine is going: CSV lines of its scalar outputs, and a progress bar on a terminal.
class Monitor {
 public:
  /// With `log_every` 0 there are no lines.
  Monitor(const Program& program, const Routine& routine, int64_t steps, int64_t log_every);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor() { erase_bar(); }

  /// Steps are counted from 1, here and below.
  bool wants_log(int64_t step) const { return log_every_ > 0 && step % log_every_ == 0; }
  /// Takes all the routine's outputs.
  void log(int64_t step, const std::vector<HostTensor>& outputs);
  void advance(int64_t step);

 private:
  void erase_bar();

  std::string name_;
  int64_t steps_;
  int64_t log_every_;
  std::vector<size_t> scalars_;
  std::string header_ = "step";  ///< Empty once it is printed.
  bool has_terminal_;
  bool bar_is_shown_ = false;
  Stopwatch since_start_;
  Stopwatch since_drawn_;
};

}  // namespace tjit::app
