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

/// False if the condition has not come true after a short while, and the caller had better sleep.
///
/// Waking a sleeper takes tens of microseconds, which spinning saves. But when other processes share the machine, the
/// awaited thread may need this very core, so it soon offers the core at each turn.
template <class Condition>
bool spin_until(Condition is_ready) {
  using Clock = std::chrono::steady_clock;
  constexpr int kLooksPerTurn = 32;
  constexpr std::chrono::microseconds kSpin(20);
  constexpr std::chrono::microseconds kSpinAndYield(300);

  for (Clock::time_point start;;) {
    for (int look = 0; look < kLooksPerTurn; ++look) {
      if (is_ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > kSpinAndYield) return false;
    if (now - start > kSpin) std::this_thread::yield();
  }
}

/// Spins and then sleeps until `is_ready` holds for the word, which its writers notify.
template <class Predicate>
void wait_until(const std::atomic<uint32_t>& word, Predicate is_ready) {
  if (spin_until([&] { return is_ready(word.load()); })) return;
  for (uint32_t value = word; !is_ready(value); value = word) word.wait(value);
}

}  // namespace tjit::cpu
