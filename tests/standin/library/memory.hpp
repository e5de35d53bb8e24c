#pragma once

#include <cstddef>

#include "tests/standin/library/machine.hpp"

namespace standin {

/// Poisoned bytes between two unreadable regions. They end as near the second as their alignment allows.
class GuardedBytes {
 public:
  GuardedBytes(size_t bytes, size_t alignment);
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes();

  std::byte* data() const { return data_; }
  size_t size() const { return bytes_; }
  void poison() const;
  /// Faults if anything wrote to the gaps between the bytes and those regions.
  void check_margins() const;

 private:
  size_t bytes_;
  size_t usable_bytes_;
  std::byte* usable_;
  std::byte* data_;
};

struct Allocation;

/// An address as it was understood when work was queued. The work uses it later, when the memory may be gone.
class Reference {
 public:
  /// Refuses unless the bytes lie within one allocation, or in host memory that the driver does not know.
  Reference(CUdeviceptr address, size_t bytes);

  /// Null for pageable memory.
  const Device* device() const;
  /// Refuses unless a kernel on the current device may use the memory.
  void require_reachable() const;
  /// Faults if the memory has been freed, or is managed and not attached to this stream.
  std::byte* use(CUstream stream) const;
  void check_margins() const;

 private:
  std::shared_ptr<Allocation> allocation_;
  CUdeviceptr address_;
};

}  // namespace standin
