#pragma once

#include <cstdint>

#include "core/plan/plan.hpp"

namespace tjit::plan {

/// Of every buffer in a pool: enough for any vector load and for NVIDIA's libraries.
inline constexpr int64_t kAlignment = 256;

/// The bytes that a buffer takes in a pool. A size that no machine has is refused, so that sums of these are safe.
int64_t padded_bytes(int64_t bytes);

/// The launch's kernel, or for another kind of launch a stand-in with a name and estimates.
Kernel work_of(const Plan& plan, const Launch& launch);

/// A rough time for one core of a CPU, to tell small kernels from large ones.
double estimated_nanoseconds(const Kernel& kernel);

/// Spreads each routine's launches over streams, and derives every wait from what they read and write.
void assign_streams(Plan& plan, int streams);

/// Gives each temporary an offset in its procedure's pool. Two share bytes only if the streams and their waits put
/// every use of one before every use of the other.
void place_temporaries(Plan& plan);

}  // namespace tjit::plan
