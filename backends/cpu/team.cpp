#include "backends/cpu/team.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "backends/cpu/machine.hpp"

namespace tjit::cpu {
namespace {

/// A thread is worth calling on only for this much work.
constexpr double kLeastNanosecondsPerThread = 1000;
/// Each piece costs a call and perhaps some packing, so a unit is no shorter than this.
constexpr double kLeastNanosecondsPerUnit = 25'000;
constexpr double kMostUnitsPerShare = 32;
/// About what starting and ending the helpers costs. A job that is smaller in all never starts them.
constexpr double kNanosecondsBeforeHelpers = 100'000;

std::atomic<int> regions_starting = 0;

/// If OpenMP cannot start a thread, LLVM's aborts, and GCC's exits with the status of a failed comparison.
void correct_exit_status() {
  if (regions_starting == 0) return;
  std::fputs("tjit: error: the system allows no more threads; ask for fewer with --threads\n", stderr);
  _exit(static_cast<int>(ExitStatus::Unavailable));
}

}  // namespace

void Team::Share::wake() {
  if (is_asleep == 0) return;
  is_asleep = 0;
  is_asleep.notify_one();
}

Team::~Team() {
  if (!region_.joinable()) return;
  is_over_ = true;
  for (Share& share : shares_) share.wake();
  region_.join();
}

bool Team::has_helpers_for(const Task& task) {
  if (region_.joinable()) return true;
  nanoseconds_alone_ += task.nanoseconds;
  if (nanoseconds_alone_ < kNanosecondsBeforeHelpers) return false;
  // OpenMP's threads end with the thread that began their region, so none is left spinning at exit.
  region_ = start_thread([this] {
    static std::once_flag once;
    std::call_once(once, [] {
      std::atexit(correct_exit_status);
      std::signal(SIGABRT, [](int) { correct_exit_status(); });
    });
    ++regions_starting;
#pragma omp parallel num_threads(threads() - 1)
    {
      if (omp_get_thread_num() == 0) --regions_starting;
      help(1 + omp_get_thread_num());
    }
    // OpenMP has joined the helpers already, but ThreadSanitizer sees that only through this read.
    static_cast<void>(helpers_done_.load());
  });
  return true;
}

void Team::run(const Task& task) {
  const double worthwhile = std::min<double>(threads(), task.nanoseconds / kLeastNanosecondsPerThread);
  const auto sharers = static_cast<int>(std::min(task.items, static_cast<int64_t>(worthwhile)));
  if (sharers < 2 || !has_helpers_for(task)) return task.function(task.arguments, 0, task.items, task.scratch);

  const double per_share = std::clamp(task.nanoseconds / sharers / kLeastNanosecondsPerUnit, 1.0, kMostUnitsPerShare);
  const auto units = static_cast<uint32_t>(std::min(task.items, sharers * static_cast<int64_t>(per_share)));
  for (int owner = sharers - 1; owner >= 0; --owner) {
    Share& share = shares_[owner];
    const Units own{units * owner / sharers, units * (owner + 1) / sharers};
    share.task = &task;
    share.units = units;
    share.sharers = sharers;
    share.unfinished.store(own.end - own.begin, std::memory_order_relaxed);
    // With no fence, a helper that is just falling asleep may miss this task. Its share is then stolen.
    share.untaken.store(own, std::memory_order_release);
    share.wake();
  }
  for (int owner = 0; owner < sharers; ++owner) drain(0, owner);
  for (int owner = 0; owner < sharers; ++owner) {
    wait_until(shares_[owner].unfinished, [](uint32_t count) { return count == 0; });
  }
}

void Team::help(int thread) {
  unbind_thread();
  Share& share = shares_[thread];
  const auto is_wanted = [&] {
    const Units untaken = share.untaken;
    return untaken.begin < untaken.end || is_over_;
  };
  while (!is_over_) {
    const int victims = drain(thread, thread);
    for (int turn = 1; turn < victims; ++turn) drain(thread, (thread + turn) % victims);
    if (spin_until(is_wanted)) continue;
    share.is_asleep = 1;
    if (!is_wanted()) share.is_asleep.wait(1);
    share.is_asleep = 0;
  }
  ++helpers_done_;
}

int Team::drain(int thread, int owner) {
  Share& share = shares_[owner];
  const bool is_own = thread == owner;
  int victims = 0;
  uint32_t done = 0;
  for (Units untaken = share.untaken; untaken.begin < untaken.end; untaken = share.untaken) {
    const uint32_t count = (untaken.end - untaken.begin + 1) / 2;
    const uint32_t cut = is_own ? untaken.begin + count : untaken.end - count;
    const Units front{untaken.begin, cut};
    const Units back{cut, untaken.end};
    if (!share.untaken.compare_exchange_weak(untaken, is_own ? back : front)) continue;

    const Task& task = *share.task;
    const int64_t units = share.units;
    victims = units > share.sharers ? share.sharers : 0;
    const auto first_item = [&](int64_t unit) { return task.items / units * unit + task.items % units * unit / units; };
    const Units taken = is_own ? front : back;
    task.function(task.arguments, first_item(taken.begin), first_item(taken.end),
                  task.scratch + thread * task.scratch_bytes);
    done += count;
  }
  if (done != 0 && share.unfinished.fetch_sub(done) == done) share.unfinished.notify_one();
  return victims;
}

}  // namespace tjit::cpu
