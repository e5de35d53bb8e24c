#pragma once

#include <algorithm>
#include <vector>

#include "core/plan/plan.hpp"

namespace tjit::plan {

/// Follows a procedure launch by launch, and knows which earlier launches have surely ended: a vector clock.
class StreamOrder {
 public:
  StreamOrder(const std::vector<Launch>& launches, int streams)
      : launches_(launches), streams_(streams), newest_(streams, -1), clocks_(launches.size() * streams, -1) {}

  /// Puts the next launch at the end of its stream.
  void begin(int launch) {
    int& newest = newest_[launches_[launch].stream];
    if (newest >= 0) add_wait(launch, newest);
    newest = launch;
  }

  void add_wait(int launch, int earlier) {
    for (int stream = 0; stream < streams_; ++stream) {
      clocks_[slot(launch, stream)] = std::max(clocks_[slot(launch, stream)], clocks_[slot(earlier, stream)]);
    }
    int& own = clocks_[slot(launch, launches_[earlier].stream)];
    own = std::max(own, earlier);
  }

  bool precedes(int earlier, int launch) const { return earlier <= clocks_[slot(launch, launches_[earlier].stream)]; }

 private:
  size_t slot(int launch, int stream) const { return static_cast<size_t>(launch) * streams_ + stream; }

  const std::vector<Launch>& launches_;
  int streams_;
  std::vector<int> newest_;
  std::vector<int> clocks_;  ///< For each launch and stream, the last launch there that ends before this one starts.
};

}  // namespace tjit::plan
