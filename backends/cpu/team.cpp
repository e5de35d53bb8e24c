#include "backends/cpu/team.hpp"

#include <omp.h>

#include <algorithm>

namespace tjit::cpu {
namespace {

/// A thread is worth calling on only for this much work.
constexpr double kLeastNanosecondsPerThread = 1000;
/// Each piece costs a call and perhaps some packing, so a unit is no shorter than this.
constexpr double kLeastNanosecondsPerUnit = 5000;
constexpr double kMostUnitsPerShare = 32;
/// About what starting and ending the helpers costs. A job that is smaller in all never starts them.
constexpr double kNanosecondsBeforeHelpers = 100'000;

}  // namespace

Team::~Team() {
  if (!region_.joinable()) return;
  is_over_ = true;
  ++round_;
  round_.notify_all();
  region_.join();
}

bool Team::has_helpers_for(const Task& task) {
  if (region_.joinable()) return true;
  nanoseconds_alone_ += task.nanoseconds;
  if (nanoseconds_alone_ < kNanosecondsBeforeHelpers) return false;
  // OpenMP's threads end with the thread that began their region, so none is left spinning at exit.
  region_ = start_thread([this] {
#pragma omp parallel num_threads(threads() - 1)
    help(1 + omp_get_thread_num());
  });
  return true;
}

void Team::run(const Task& task) {
  const double worthwhile = std::min<double>(threads(), task.nanoseconds / kLeastNanosecondsPerThread);
  const int64_t sharers = std::min(task.items, static_cast<int64_t>(worthwhile));
  if (sharers < 2 || !has_helpers_for(task)) return task.function(task.arguments, 0, task.items, task.scratch);

  const double per_share = task.nanoseconds / static_cast<double>(sharers) / kLeastNanosecondsPerUnit;
  task_ = task;
  units_ = std::min(task.items, sharers * static_cast<int64_t>(std::clamp(per_share, 1.0, kMostUnitsPerShare)));
  unfinished_.store(units_, std::memory_order_relaxed);
  const auto start_of = [&](int64_t share) { return static_cast<uint32_t>(units_ * share / sharers); };
  for (int64_t share = 0; share < sharers; ++share) {
    shares_[share].left.store({start_of(share), start_of(share + 1)}, std::memory_order_release);
  }
  ++round_;
  round_.notify_all();
  work(0);
  wait_until(unfinished_, [](uint32_t units) { return units == 0; });
}

void Team::help(int thread) {
  for (uint32_t seen = 0; !is_over_;) {
    work(thread);
    seen = wait_until(round_, [&](uint32_t round) { return round != seen; });
  }
}

void Team::work(int thread) {
  for (int turn = 0; turn < threads() && unfinished_.load(std::memory_order_relaxed) != 0; ++turn) {
    const uint32_t done = drain(thread, (thread + turn) % threads());
    if (done != 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
  }
}

uint32_t Team::drain(int thread, int owner) {
  std::atomic<Units>& share = shares_[owner].left;
  uint32_t done = 0;
  for (Units left = share.load(std::memory_order_relaxed); left.begin < left.end;) {
    const uint32_t count = (left.end - left.begin + 1) / 2;
    const bool is_own = thread == owner;
    const uint32_t cut = is_own ? left.begin + count : left.end - count;
    const Units front{left.begin, cut};
    const Units back{cut, left.end};
    if (!share.compare_exchange_weak(left, is_own ? back : front, std::memory_order_acquire)) continue;

    const auto first_item = [&](int64_t unit) {
      return task_.items / units_ * unit + task_.items % units_ * unit / units_;
    };
    const Units taken = is_own ? front : back;
    task_.function(task_.arguments, first_item(taken.begin), first_item(taken.end),
                   task_.scratch + thread * task_.scratch_bytes);
    done += count;
    left = share.load(std::memory_order_relaxed);
  }
  return done;
}

}  // namespace tjit::cpu
