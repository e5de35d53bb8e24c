#pragma once

#include <string>

#include "core/pipeline/backend.hpp"

/// Small built-in graphs that try a device out. Each is compiled as a user's graph is, so each fails with status
/// Unavailable on a machine that has no compiler. They involve no other rank.
namespace tjit::app {

/// Compiles a tiny kernel afresh and runs it. Fails unless every result is right.
void prove_device(Backend& backend, int device);

/// The best rates that tjit reaches on a device. A multiply-add counts as two operations.
struct DeviceLimits {
  double gigabytes_per_second = 0;  ///< Read plus written, in main memory. Work that fits in a cache can go faster.
  double f32_gigaflops = 0;
  double bf16_gigaflops = 0;  ///< By its matrix units or dot products. If it has none, the same as for f32.
};

enum class Figures : bool { Cached, Fresh };

/// Measuring takes about a second, so the figures are kept in the cache. With 0 `threads`, a CPU uses all its cores.
DeviceLimits device_limits(const std::string& backend, int device, int threads, Figures figures = Figures::Cached);

}  // namespace tjit::app
