#include "app/monitor.hpp"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "app/output.hpp"
#include "app/table.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"

namespace tjit::app {
namespace {

constexpr double kRedrawMilliseconds = 100;
constexpr int kBarWidth = 20;
constexpr const char* kEraseLine = "\r\x1b[K";

std::string clock_time(double seconds) {
  constexpr double kLongest = 1e9;
  const auto whole = static_cast<int64_t>(std::min(seconds + 0.5, kLongest));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Monitor::Monitor(const Program& program, const Routine& routine, int64_t steps, int64_t log_every)
    : name_(routine.name),
      steps_(steps),
      log_every_(log_every),
      has_terminal_(steps > 1 && cluster::rank() == 0 && isatty(STDERR_FILENO) != 0) {
  for (size_t index = 0; index < routine.outputs.size(); ++index) {
    if (!program.graph.shape(routine.outputs[index].node).empty()) continue;
    scalars_.push_back(index);
    header_ += "," + csv_row({routine.outputs[index].name});
  }
}

void Monitor::log(int64_t step, const std::vector<HostTensor>& outputs) {
  erase_bar();
  if (!header_.empty()) print_line(std::exchange(header_, ""));
  std::string line = std::to_string(step);
  for (const size_t index : scalars_) line += "," + to_string(outputs[index].at(0));
  print_line(line);
  flush_output();
}

void Monitor::advance(int64_t step) {
  if (!has_terminal_ || since_drawn_.milliseconds() < kRedrawMilliseconds) return;
  since_drawn_.restart();
  const double share = static_cast<double>(step) / static_cast<double>(steps_);
  const double rate = static_cast<double>(step) / since_start_.milliseconds() * 1000;
  const std::string bar = fmt::format("{}{:.12} [{:<{}}] {}/{}, {:.{}f} steps/s, {} left", kEraseLine, name_,
                                      std::string(static_cast<size_t>(share * kBarWidth), '#'), kBarWidth, step, steps_,
                                      rate, rate < 100 ? 2 : 0, clock_time(static_cast<double>(steps_ - step) / rate));
  std::fputs(bar.c_str(), stderr);
  bar_is_shown_ = true;
}

void Monitor::erase_bar() {
  if (std::exchange(bar_is_shown_, false)) std::fputs(kEraseLine, stderr);
}

}  // namespace tjit::app
