#pragma once

#include <cstdint>
#include <string>

namespace tjit {

/// What the scheduler knows about a device. A kernel is a range of work items, each run by one group of threads:
/// on a CPU one thread with wide vectors, on a GPU a block of threads.
struct Target {
  std::string name;  ///< An architecture, such as "avx2" or "sm_90".

  int vector_bytes = 16;  ///< Of a SIMD register; on a GPU, of the widest load.
  int vector_registers = 16;
  bool has_fma = true;
  bool has_bf16_dot = false;

  int warp_threads = 1;  ///< Threads that exchange values without memory.
  int max_group_threads = 1;
  int64_t max_items = INT64_MAX;
  int64_t cache_bytes = int64_t{512} << 10;  ///< Fast memory for one group: a core's L2 cache, or shared memory.
  int64_t max_scratch_bytes = INT64_MAX;
  int processors = 1;  ///< Of a typical GPU of the architecture.
  bool has_matmul_library = false;
  /// Tensor cores, and what came with them: copies that run in the background, and bf16 conversions.
  bool has_matrix_unit = false;
  bool has_quads = false;  ///< Four warps can use the matrix unit together, at its full rate: Hopper's warpgroups.

  bool is_simt() const { return max_group_threads > 1; }
};

}  // namespace tjit
