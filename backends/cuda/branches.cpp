#include "backends/cuda/branches.hpp"

#include <algorithm>

namespace tjit::cuda {
namespace {

/// Launches further apart than this stay in order unexamined, which keeps the search linear.
constexpr int kHorizon = 32;
constexpr int kNone = -1;

/// For each branch, its latest launch that has ended by some point.
using Progress = std::vector<int>;

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::max(a.data(), b.data(), std::less()) < std::min(a.data() + a.size(), b.data() + b.size(), std::less());
}

bool conflict(const driver::BoundLaunch& a, const driver::BoundLaunch& b) {
  for (size_t i = 0; i < a.buffers.size(); ++i) {
    for (size_t j = 0; j < b.buffers.size(); ++j) {
      const bool either_writes = a.launch->arguments[i].written || b.launch->arguments[j].written;
      if (either_writes && overlap(a.buffers[i], b.buffers[j])) return true;
    }
  }
  return false;
}

void advance(Progress& progress, const Progress& other) {
  std::ranges::transform(progress, other, progress.begin(), [](int a, int b) { return std::max(a, b); });
}

/// The latest branch whose last launch it must follow anyway. Failing that, the one that was used longest ago.
int choose_branch(const Progress& needed, const Progress& last) {
  int chosen = static_cast<int>(std::ranges::min_element(last) - last.begin());
  for (int branch = 0, latest = kNone; branch < std::ssize(last); ++branch) {
    if (needed[branch] != last[branch] || last[branch] <= latest) continue;
    chosen = branch;
    latest = last[branch];
  }
  return chosen;
}

}  // namespace

std::vector<Place> place_on_branches(std::span<const driver::BoundLaunch> launches, int branches) {
  std::vector<Place> places;
  std::vector<Progress> after;  // Each launch.
  Progress last(branches, kNone);
  Progress past_horizon(branches, kNone);
  for (int index = 0; index < std::ssize(launches); ++index) {
    if (index > kHorizon) advance(past_horizon, after[index - kHorizon - 1]);
    Progress needed = past_horizon;
    for (int earlier = std::max(0, index - kHorizon); earlier < index; ++earlier) {
      if (conflict(launches[earlier], launches[index])) advance(needed, after[earlier]);
    }

    Place place{choose_branch(needed, last)};
    place.follows = last[place.branch] != kNone;
    Progress reached = place.follows ? after[last[place.branch]] : Progress(branches, kNone);
    // The latest first, since waiting for it may spare waiting for the others.
    std::ranges::sort(needed, std::greater());
    for (const int earlier : needed) {
      if (earlier == kNone || earlier <= reached[places[earlier].branch]) continue;
      place.waits.push_back(earlier);
      places[earlier].is_awaited = true;
      advance(reached, after[earlier]);
    }
    reached[place.branch] = last[place.branch] = index;
    after.push_back(std::move(reached));
    places.push_back(std::move(place));
  }
  return places;
}

}  // namespace tjit::cuda
