#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "backends/cpu/threads.hpp"

namespace tjit::cpu {

using KernelFunction = void (*)(void* const* arguments, long begin, long end, char* scratch);

/// One launch, ready to run.
struct Task {
  KernelFunction function = nullptr;
  void* const* arguments = nullptr;
  int64_t items = 0;
  double nanoseconds = 0;  ///< An estimate for one core.
  char* scratch = nullptr;
  int64_t scratch_bytes = 0;      ///< For each thread, one after another.
  int64_t own_scratch_bytes = 0;  ///< How many of those this kernel uses.
};

/// A leader, which is whichever thread calls `run`, and helpers that stay in one OpenMP parallel region for as long as
/// the team lives.
///
/// Each thread has the same contiguous share of every task's items, so it finds its data in its own cache. It takes its
/// share from the front, half of the rest at a time, and then steals from the back of the others. The leader waits for
/// work that was taken and never for a thread, so a helper that is asleep or has no core delays nobody.
class Team {
 public:
  explicit Team(int threads) : shares_(threads) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int threads() const { return static_cast<int>(shares_.size()); }
  /// Returns when all the items are done.
  void run(const Task& task);

 private:
  /// Items are handed out in units, of which each share has a few.
  struct alignas(uint64_t) Units {
    uint32_t begin;
    uint32_t end;
  };
  /// All that passes between the leader and one helper, in one cache line, as moving lines is what a launch costs.
  struct alignas(kCacheLine) Share {
    std::atomic<Units> untaken{Units{0, 0}};
    std::atomic<uint32_t> unfinished{0};
    std::atomic<uint32_t> is_asleep{0};
    // A thread reads the rest only while it holds unfinished units, which keeps the leader from changing them.
    const Task* task = nullptr;
    uint32_t units = 0;  ///< Of the whole task.
    int sharers = 0;

    void wake();
  };

  bool has_helpers_for(const Task& task);
  void help(int thread);
  /// Runs pieces of one share until none is left. Gives the number of shares that may be worth stealing from.
  int drain(int thread, int owner);

  std::vector<Share> shares_;
  std::atomic<bool> is_over_{false};
  std::atomic<int> helpers_done_{0};
  std::thread region_;
  double nanoseconds_alone_ = 0;
};

}  // namespace tjit::cpu
