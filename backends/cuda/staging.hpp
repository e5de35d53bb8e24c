#pragma once

#include <array>
#include <memory>
#include <vector>

#include "backends/cuda/context.hpp"

namespace tjit::cuda {

/// Carries a queue's large copies between pageable memory and the GPU. The driver would pass them through pinned memory
/// on one thread, which is slower than the bus; here several threads do, each filling one buffer while another travels.
class Staging {
 public:
  Staging(const Context& context, driver::Queue& queue) : context_(context), queue_(queue) {}

  /// Whether it took the copy. If so, it is done with the host's memory, though an upload may still be queued.
  bool carries(driver::Address to, driver::Address from, int64_t bytes);

 private:
  struct Slot {
    std::byte* memory = nullptr;
    std::shared_ptr<driver::Event> copied;  ///< The end of the GPU's latest use of it.
  };
  /// One thread's.
  using Lane = std::array<Slot, 2>;

  void upload(Lane& lane, driver::Address to, const std::byte* from, int64_t bytes);
  void download(Lane& lane, std::byte* to, driver::Address from, int64_t bytes);

  const Context& context_;
  driver::Queue& queue_;
  int64_t offered_bytes_ = 0;
  std::shared_ptr<std::byte> pinned_;
  std::vector<Lane> lanes_;
};

}  // namespace tjit::cuda
