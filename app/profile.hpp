#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/launch_facts.hpp"
#include "app/options.hpp"
#include "app/probes.hpp"
#include "core/runtime/timeline.hpp"

namespace tjit::app {

/// Nothing, with a note, if they are not cached and cannot be measured.
std::optional<DeviceLimits> limits_for(const Options& options, std::string_view backend);

/// The work of a launch, or of several, and the time that it took.
struct TimedWork {
  /// The greater of its shares of the bandwidth and of the peak rate, and a word for what holds it back.
  struct Bound {
    double share = 0;
    std::string_view by;
  };

  double gigabytes_per_second() const;
  double gigaflops() const;
  Bound bound(const DeviceLimits& limits) const;

  LaunchFacts facts;
  double milliseconds = 0;
  int launches = 1;
};

/// What a timeline saw, in the user's terms.
class Profile {
 public:
  /// A launch, or a transfer, whose kind then stands as its kernel.
  struct Activity {
    enum class Kind : uint8_t { Step, OtherLaunch, Transfer };
    Kind kind = Kind::Step;
    LaunchFacts facts;
  };
  struct Span {
    int activity = 0;
    int stream = 0;
    double start = 0;
    double milliseconds = 0;
  };

  /// Takes the timeline's spans, which are of this plan. Only the routines of the first plan count as steps.
  void add(const plan::Plan& plan, Timeline& timeline);

  const std::vector<Activity>& activities() const { return activities_; }
  const std::vector<Span>& spans() const { return spans_; }
  const std::vector<std::string>& streams() const { return streams_; }

  /// Each launch of the steps, in order, with its median time.
  std::vector<TimedWork> launches() const;
  /// A row for each kernel, slowest first, and a sentence about that one.
  std::string table(const std::optional<DeviceLimits>& limits) const;
  /// A record for each launch.
  Tree describe(const std::optional<DeviceLimits>& limits) const;

 private:
  std::vector<Activity> activities_;
  std::vector<Span> spans_;
  std::vector<std::string> streams_;
  int plans_ = 0;
};

}  // namespace tjit::app
