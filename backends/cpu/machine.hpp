#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

/// The cores and the pages that kernels run on.
namespace tjit::cpu {

/// Lets the calling thread run on every core that the process may use. Under OMP_PROC_BIND, OpenMP binds the main
/// thread and the first of every team to one and the same core.
void unbind_thread();

int64_t core_cache_bytes();

/// Aligned to 256 bytes, and on huge pages if it is large.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

}  // namespace tjit::cpu
