#include "backends/cpu/machine.hpp"

#include <omp.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/plan/arrange.hpp"
#include "core/support/error.hpp"
#include "core/support/math.hpp"
#include "core/support/text.hpp"

namespace tjit::cpu {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
/// Clearing one huge page takes as long as the faults on this many bytes of small ones.
constexpr int64_t kLeastForHugePages = kHugePage / 8;

}  // namespace

void unbind_thread() {
  if (omp_get_proc_bind() == omp_proc_bind_false) return;
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cores);
  }
  sched_setaffinity(0, sizeof cores, &cores);
}

int64_t core_cache_bytes() { return std::max<int64_t>(0, sysconf(_SC_LEVEL2_CACHE_SIZE)); }

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  const bool is_large = bytes >= kLeastForHugePages;
  const int64_t alignment = is_large ? kHugePage : plan::kAlignment;
  const int64_t rounded = round_up(bytes, alignment);
  auto* const start = static_cast<std::byte*>(std::aligned_alloc(alignment, rounded));
  if (start == nullptr) unavailable("not enough memory: the system refused {}", size_in_words(bytes));
  if (is_large) madvise(start, rounded, MADV_HUGEPAGE);
  return {start, std::free};
}

}  // namespace tjit::cpu
