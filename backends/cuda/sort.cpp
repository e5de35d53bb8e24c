#include "backends/cuda/sort.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/kernel/sort_items.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

/// A bitonic network in which every comparison is ascending, so that places past the end need not exist.
constexpr const char* kSortPiece = R"(template <int pairs, class Key>
__device__ __forceinline__ void sort_piece(const Key* from, Key* to, Key* held, int length, int count) {
  for (int i = threadIdx.x; i < length; i += blockDim.x) held[i] = from[i];
  __syncthreads();
  for (int run = 1; run <= pairs; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
        const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == run ? 2 * gap - 1 : gap);
        if (high >= length) continue;
        const Key a = held[low], b = held[high];
        held[low] = a < b ? a : b;
        held[high] = a < b ? b : a;
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < length && i < count; i += blockDim.x) to[i] = held[i];
}
)";

/// A key's place is its place in its own half, plus the number of keys in the other half that go before it.
constexpr const char* kMergeKey = R"(template <class Key>
__device__ __forceinline__ void merge_key(const Key* from, Key* to, i64 length, i64 middle, i64 own) {
  if (own >= length) return;
  const Key key = from[own];
  const bool is_first = own < middle;
  const Key* const other = from + (is_first ? middle : 0);
  u32 low = 0, high = is_first ? (length > middle ? length - middle : 0) : middle;
  while (low < high) {
    const u32 probe = low + (high - low) / 2;
    if (is_first ? other[probe] < key : other[probe] <= key) low = probe + 1; else high = probe;
  }
  to[own - (is_first ? 0 : middle) + low] = key;
}
)";

std::string body(const SortItems& items, const std::string& call) {
  return fmt::format("  await_earlier_kernels();\n  allow_next_kernel();\n  const i64 item = blockIdx.x;\n{}  {};\n",
                     items.locate(), call);
}

}  // namespace

SortKernel cuda_sort_kernel(const op::Sort& sort, const TensorType& keys, Prelude& prelude) {
  constexpr int kMergingThreads = 256;
  constexpr int64_t kWarp = 32;
  constexpr int64_t kMostSortingThreads = 512;
  prelude.add(sort.merges ? kMergeKey : kSortPiece);
  if (sort.merges) {
    const SortItems items{sort, keys, ceil_div(std::min(sort.piece, keys.shape.back()), kMergingThreads)};
    return {body(items, fmt::format("merge_key(from, to, length, {}, part * {} + threadIdx.x)", sort.piece / 2,
                                    kMergingThreads)),
            items.count(), kMergingThreads};
  }
  const SortItems items{sort, keys};
  const auto pairs = static_cast<int64_t>(std::bit_ceil<uint64_t>(sort.piece) / 2);
  return {body(items, fmt::format("sort_piece<{}>(from, to, ({}*)scratch, (int)length, {})", pairs, name_of(keys.dtype),
                                  sort.count)),
          items.count(), static_cast<int>(std::clamp(pairs, kWarp, kMostSortingThreads)),
          sort.piece * bytes_of(keys.dtype)};
}

}  // namespace tjit
