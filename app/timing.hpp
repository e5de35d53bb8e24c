#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/frontend/load.hpp"
#include "core/runtime/linked_plan.hpp"

namespace tjit::app {

inline constexpr int64_t kMostTimedRuns = 1'000'000;

/// Samples in brief.
struct Distribution {
  double median = 0;
  double least = 0;
  double greatest = 0;
  /// Half the width of the middle 68%, which is the standard deviation of normal samples, and ignores outliers.
  double spread = 0;
  int64_t count = 0;

  /// There is at least one.
  static Distribution of(std::vector<double> samples);
};

/// What to time. A run takes one step of each turn and waits for the device.
struct Contestant {
  LinkedPlan& linked;
  const std::vector<RoutineRun>& turns;

  void queue_run() const;
  /// In one run.
  size_t launches() const;
};

struct Timing {
  Distribution milliseconds;
  double ratio = 1;                  ///< Its median over the first contestant's.
  double ratio_spread = 0;           ///< Of the same ratio in each round.
  std::optional<std::string> noise;  ///< Why these figures are doubtful, if they are.
};

/// The contestants take turns in short rounds, so that whatever slows the machine for a while slows them all. Each
/// takes `runs` runs, or with 0 enough for half a second. All ranks call it together.
std::vector<Timing> time_interleaved(std::span<const Contestant> contestants, int64_t runs);

/// Takes runs for a timeline to time, until there are `runs` or the figures are steady enough.
void time_launches(const Contestant& contestant, Timeline& timeline, int64_t runs = kMostTimedRuns);

/// Copying a run's inputs from the host and its outputs back, which is nothing on a device that shares its memory.
struct Transfers {
  double upload_milliseconds = 0;
  double download_milliseconds = 0;
  int64_t bytes = 0;

  double milliseconds() const { return upload_milliseconds + download_milliseconds; }
};

Transfers time_transfers(const Contestant& contestant);

}  // namespace tjit::app
