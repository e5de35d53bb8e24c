#pragma once

#include <cstdint>

namespace tjit {

/// Rounds towards minus infinity; `divisor` is positive.
constexpr int64_t floor_div(int64_t value, int64_t divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }
constexpr int64_t floor_mod(int64_t value, int64_t divisor) {
  return value % divisor + (value % divisor < 0 ? divisor : 0);
}
constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return -floor_div(-value, divisor); }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

/// Folds `value` into a running hash, for hash tables. Not for cache keys.
constexpr uint64_t mix(uint64_t seed, uint64_t value) {
  const uint64_t product = (seed ^ value ^ (seed << 23U)) * 0x9e3779b97f4a7c15ULL + 1;
  return product ^ (product >> 32U);
}

}  // namespace tjit
