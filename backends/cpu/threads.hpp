#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <system_error>
#include <thread>

#include "core/support/error.hpp"

namespace tjit::cpu {

/// Keeps a word that one thread writes off the cache lines of the others.
inline constexpr size_t kCacheLine = 64;

template <class Body>
std::thread start_thread(Body body) {
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& error) {
    unavailable("cannot start a thread: {}", error.what());
  }
}

/// Waits until `is_ready` holds for the word, and gives its value then. Writers notify it.
///
/// Waking a sleeper takes tens of microseconds, so it spins first. But the thread that it waits for may need this very
/// core, when other processes share the machine, so it soon offers the core at each turn, and then sleeps.
template <class Predicate>
uint32_t wait_until(const std::atomic<uint32_t>& word, Predicate is_ready) {
  using Clock = std::chrono::steady_clock;
  constexpr int kLooksPerTurn = 32;
  constexpr std::chrono::microseconds kSpin(20);
  constexpr std::chrono::microseconds kSpinAndYield(300);

  for (Clock::time_point start;;) {
    uint32_t value = 0;
    for (int look = 0; look < kLooksPerTurn; ++look) {
      value = word.load(std::memory_order_acquire);
      if (is_ready(value)) return value;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > kSpinAndYield) {
      word.wait(value, std::memory_order_acquire);
    } else if (now - start > kSpin) {
      std::this_thread::yield();
    }
  }
}

}  // namespace tjit::cpu
