#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/runtime/driver.hpp"
#include "core/runtime/timeline.hpp"
#include "core/support/tree.hpp"
#include "core/tensor/host_tensor.hpp"

namespace tjit {

/// A range of bytes on a device or on the host. It shares ownership of the allocation that it lies in.
struct Memory {
  std::shared_ptr<std::byte> data;
  int64_t bytes = 0;
  int device = driver::Address::kHost;

  static Memory of(const HostTensor& tensor);
  /// A part of it, which must lie inside.
  Memory slice(int64_t offset, int64_t length) const;
};

/// What the process holds on all devices together.
struct LiveResources {
  int64_t streams = 0;
  int64_t bytes = 0;
};
LiveResources& live_resources();

/// An open device, which counts its memory.
class Device {
 public:
  Device(driver::Driver& driver, int index, std::optional<int64_t> memory_limit = std::nullopt);

  int index() const { return index_; }
  const driver::DeviceProperties& properties() const { return device_->properties(); }
  bool runs(const std::string& architecture) const;
  bool can_copy_to(const Device& other) const;

  int64_t free_bytes() const { return device_->free_bytes(); }
  /// Whether so many more bytes fit in the free memory.
  bool has_free(int64_t bytes) const;
  /// Fails unless the new bytes are free, and stay under the limit together with the borrowed ones.
  void require_room(int64_t new_bytes, int64_t borrowed_bytes = 0) const;
  Memory allocate(int64_t bytes, driver::MemoryKind kind = driver::MemoryKind::Device);
  /// A tensor as it lies, for a device that reads the host's memory. Kernels must not write to it.
  Memory borrow(const HostTensor& tensor);

  /// Checks every kernel against the hardware's limits first.
  std::unique_ptr<driver::Code> load(const plan::Plan& plan);
  std::unique_ptr<driver::Queue> create_queue(const driver::QueueOptions& options);

  /// From now on, its streams tell the timeline when their work ran.
  void report_to(Timeline& timeline);
  Timeline* timeline() const { return timeline_; }
  /// On the timeline's clock.
  double time_of(const driver::Stamp& stamp) const { return epoch_time_ + stamp.milliseconds_since(*epoch_); }

  /// Its properties and its free memory.
  Tree describe() const;
  /// Its properties and the most memory that was used on it, which is the same from run to run.
  Tree describe_use() const;

 private:
  struct Usage {
    int64_t bytes = 0;
    int64_t peak = 0;
  };

  Tree describe_properties() const;
  Memory counted(Memory memory) const;

  int index_;
  std::optional<int64_t> memory_limit_;
  std::unique_ptr<driver::Device> device_;
  std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
  Timeline* timeline_ = nullptr;
  std::shared_ptr<driver::Stamp> epoch_;  ///< One moment, by its own clock and by the host's.
  double epoch_time_ = 0;
};

}  // namespace tjit
