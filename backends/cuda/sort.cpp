#include "backends/cuda/sort.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/math.hpp"

namespace tjit {
namespace {

/// A merge sort in which each entry finds its own place, by a binary search of the run that it is merged with.
/// Runs keep only their `count` least entries, so choosing a few from a long row takes linear time.
constexpr const char* kSortRow = R"(template <class Key, class Size>
__device__ __forceinline__ void sort_row(const Key* keys, i32* result, char* memory, Size length, Size count) {
  struct Entry { Key key; i32 position; };
  Entry* from = (Entry*)memory;
  Entry* to = from + length;
  for (Size i = threadIdx.x; i < length; i += blockDim.x) from[i] = Entry{keys[i], (i32)i};
  __syncthreads();
  for (Size width = 1; width < length; width *= 2) {
    const Size kept = width < count ? width : count;
    for (Size slot = threadIdx.x;; slot += blockDim.x) {
      const Size run = slot / kept, at = slot % kept;
      if (run * width + at >= length) break;
      const Entry entry = from[run * width + at];
      const Size other = (run ^ 1) * width;
      Size low = 0, high = length - other < kept ? length - other : kept;
      while (low < high) {
        const Size middle = (low + high) / 2;
        const Key key = from[other + middle].key;
        if (run % 2 == 0 ? key < entry.key : key <= entry.key) low = middle + 1; else high = middle;
      }
      if (at + low < count) to[run / 2 * 2 * width + at + low] = entry;
    }
    __syncthreads();
    Entry* const merged = to;
    to = from;
    from = merged;
  }
  for (Size i = threadIdx.x; i < count; i += blockDim.x) result[i] = from[i].position;
}
)";

}  // namespace

SortKernel cuda_sort_kernel(std::string_view name, DType key, int64_t length, int64_t count, Prelude& prelude) {
  constexpr int64_t kSharedBytes = 48 << 10;
  // Two arrays of entries, in which the position is padded to the size of the key.
  const int64_t bytes = 2 * length * 2 * bytes_of(key);
  const bool fits_shared = bytes <= kSharedBytes;
  SortKernel kernel{
      .threads = static_cast<int>(std::clamp<int64_t>(round_up(length, 32), 32, 1024)),
      .scratch_bytes = fits_shared ? bytes : 0,
      .workspace_bytes = fits_shared ? 0 : bytes,
  };
  prelude.add(kSortRow);
  // Past the end of a row, the search for work overshoots by up to a run for each thread.
  const bool is_long = length > INT32_MAX / (2 * kernel.threads);
  kernel.source = fmt::format(
      "extern \"C\" __global__ void __launch_bounds__({}) {}(const {}* keys, i32* result, char* workspace) {{\n"
      "{}  const i64 row = blockIdx.x;\n  sort_row<{}, {}>(keys + row * {}, result + row * {}, {}, {}, {});\n}}\n",
      kernel.threads, name, name_of(key), fits_shared ? "  extern __shared__ __align__(16) char scratch[];\n" : "",
      name_of(key), is_long ? "i64" : "i32", length, count,
      fits_shared ? "scratch" : fmt::format("workspace + row * {}", bytes), length, count);
  return kernel;
}

}  // namespace tjit
