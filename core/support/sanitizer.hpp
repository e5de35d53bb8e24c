#pragma once

#include <cstddef>

#ifdef TJIT_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

/// AddressSanitizer knows only where an allocation ends. Code that cuts one up tells it which bytes nobody may touch.
namespace tjit {

#ifdef TJIT_SANITIZE
inline constexpr bool kIsSanitized = true;
inline void forbid_bytes(const void* start, size_t count) { __asan_poison_memory_region(start, count); }
inline void allow_bytes(const void* start, size_t count) { __asan_unpoison_memory_region(start, count); }
#else
inline constexpr bool kIsSanitized = false;
inline void forbid_bytes(const void* /*start*/, size_t /*count*/) {}
inline void allow_bytes(const void* /*start*/, size_t /*count*/) {}
#endif

}  // namespace tjit
