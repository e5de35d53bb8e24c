#pragma once

#include <deque>
#include <span>
#include <vector>

#include "core/runtime/device.hpp"

namespace tjit {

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
