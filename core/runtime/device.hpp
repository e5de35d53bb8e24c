#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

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

/// "512 B", "1.5 MiB"
std::string size_in_words(int64_t bytes);

/// What the process holds on all devices together.
struct LiveResources {
  int64_t streams = 0;
  int64_t bytes = 0;
};
LiveResources live_resources();

/// An open device, which counts its memory.
class Device {
 public:
  Device(driver::Driver& driver, int index, std::optional<int64_t> memory_limit = std::nullopt);

  int index() const { return index_; }
  const driver::DeviceProperties& properties() const { return device_->properties(); }
  bool runs(const std::string& architecture) const;
  bool can_copy_to(const Device& other) const;

  int64_t free_bytes() const { return device_->free_bytes(); }
  /// Whether so many more bytes fit in the free memory. The system may promise more, and then kill the process.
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

/// The end of a stream's queue at some moment. It can be polled, awaited by the host, or awaited by another stream.
using Event = std::shared_ptr<driver::Event>;

/// A device's queue, with checked bounds. It keeps what its work uses until that work is done, so memory that its owner
/// drops is freed in stream order.
class Stream {
 public:
  Stream(Device& device, std::string name, const driver::QueueOptions& options);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits for its work.
  ~Stream();

  Device& device() const { return device_; }

  /// Between equal sizes, in any direction.
  void copy(const Memory& to, const Memory& from);
  /// With a value of 1, 2 or 4 bytes.
  void fill(const Memory& memory, Scalar pattern);
  void attach(const Memory& allocation, driver::Attachment attachment);
  std::shared_ptr<const driver::Recording> record(const driver::Code& code,
                                                  std::span<const driver::BoundLaunch> launches);
  void replay(const std::shared_ptr<const driver::Recording>& recording);
  /// Keeps something alive until the work queued so far is done.
  void retain(std::shared_ptr<const void> resource) { retained_.push_back(std::move(resource)); }

  /// What is queued between these two is one span on the device's timeline, once the stream has been awaited.
  std::shared_ptr<driver::Stamp> begin_span() { return queue_->stamp(); }
  void end_span(std::shared_ptr<driver::Stamp> begin, const Timeline::Work& work);

  Event mark();
  void wait_for(const Event& event) { queue_->wait_for(event); }
  void synchronize();
  /// Lets go of what was kept for the work before each event that is done. It does not wait.
  void release_finished();

  Tree describe(int id);

 private:
  struct Unfinished {
    Event event;
    std::vector<std::shared_ptr<const void>> retained;
  };
  struct OpenSpan {
    Timeline::Work work;
    std::shared_ptr<driver::Stamp> begin;
    std::shared_ptr<driver::Stamp> end;
  };
  struct BytesMoved {
    int64_t uploaded = 0;
    int64_t downloaded = 0;
    int64_t within_device = 0;
    int64_t between_peers = 0;
    int64_t filled = 0;
  };

  template <class Queue>
  void transfer(std::string_view kind, int64_t& counter, int64_t bytes, const Queue& queue);

  Device& device_;
  std::string name_;
  driver::QueueOptions options_;
  std::unique_ptr<driver::Queue> queue_;
  std::vector<std::shared_ptr<const void>> retained_;  ///< Since the last event.
  std::deque<Unfinished> unfinished_;
  std::shared_ptr<int> event_token_ = std::make_shared<int>();  ///< Each event that someone holds has a copy.
  int64_t events_ = 0;
  BytesMoved moved_;
  std::vector<OpenSpan> open_spans_;
};

}  // namespace tjit
