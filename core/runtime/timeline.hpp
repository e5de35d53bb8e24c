#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/plan/plan.hpp"

namespace tjit {

/// When each piece of work ran on each stream, by the devices' own clocks. Nothing waits for it to be timed.
class Timeline {
 public:
  /// How much is timed.
  enum class Detail : uint8_t {
    Nothing,
    SomeSteps,  ///< So few of a long run's steps that it is no slower.
    Everything,
  };

  /// One of a procedure's launches, or else a copy or a fill.
  struct Work {
    const plan::Procedure* procedure = nullptr;
    int launch = 0;
    std::string_view transfer;
    int64_t bytes = 0;
  };
  struct Span {
    Work work;
    int stream = 0;
    double start = 0;  ///< In milliseconds, like `now`.
    double milliseconds = 0;
  };

  /// Past this many spans, Everything becomes SomeSteps.
  static constexpr size_t kMostSpans = 200'000;

  explicit Timeline(Detail detail) : detail_(detail) {}

  /// The host's clock, in milliseconds.
  static double now();

  void set_detail(Detail detail) { detail_ = detail; }
  bool is_on() const { return detail_ != Detail::Nothing; }
  bool times_transfers() const { return detail_ == Detail::Everything && !is_full(); }
  /// Counts a step, and says whether to time its launches.
  bool times_next_step(const plan::Procedure& procedure);
  bool is_full() const { return total_spans_ >= kMostSpans; }

  /// The number of the stream with this name.
  int stream_named(const std::string& name);
  const std::vector<std::string>& streams() const { return streams_; }

  void add(const Span& span);
  /// The spans that streams have been awaited for since the last call. They point into the plan that ran.
  std::vector<Span> take() { return std::exchange(spans_, {}); }

 private:
  struct StepCount {
    int64_t taken = 0;
    int64_t next_timed = 1;
  };

  Detail detail_;
  std::vector<std::string> streams_;
  std::map<const plan::Procedure*, StepCount> steps_;
  std::vector<Span> spans_;
  size_t total_spans_ = 0;
};

}  // namespace tjit
