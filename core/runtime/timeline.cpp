#include "core/runtime/timeline.hpp"

#include <algorithm>
#include <chrono>

namespace tjit {

double Timeline::now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool Timeline::times_next_step(const plan::Procedure& procedure) {
  // The gaps double up to this, and in a very long run grow slowly from there, which bounds the samples' memory.
  constexpr int64_t kUsualGap = 64;
  if (!is_on()) return false;
  auto& [taken, next_timed] = steps_[&procedure];
  if (++taken < next_timed) return times_transfers();
  next_timed = taken + std::min(taken, std::max(kUsualGap, taken / kUsualGap));
  return true;
}

int Timeline::stream_named(const std::string& name) {
  const auto number = static_cast<int>(std::ranges::find(streams_, name) - streams_.begin());
  if (number == std::ssize(streams_)) streams_.push_back(name);
  return number;
}

void Timeline::add(const Span& span) {
  spans_.push_back(span);
  ++total_spans_;
}

}  // namespace tjit
