#include "core/runtime/stream.hpp"

#include <utility>

#include "core/support/error.hpp"

namespace tjit {

Stream::Stream(Device& device, std::string name, const driver::QueueOptions& options)
    : device_(device), name_(std::move(name)), options_(options), queue_(device.create_queue(options)) {
  ++live_resources().streams;
}

Stream::~Stream() {
  try {
    queue_->synchronize();
  } catch (const std::exception&) {
    // Work is left over only when the run has already failed, and that first failure is the one to report.
  }
  --live_resources().streams;
}

template <class Queue>
void Stream::transfer(std::string_view kind, int64_t& counter, int64_t bytes, const Queue& queue) {
  counter += bytes;
  if (device_.timeline() == nullptr || !device_.timeline()->times_transfers()) return queue();
  std::shared_ptr<driver::Stamp> begin = begin_span();
  queue();
  end_span(std::move(begin), {.transfer = kind, .bytes = bytes});
}

void Stream::copy(const Memory& to, const Memory& from) {
  ensure(to.bytes == from.bytes, "the two ends of a copy differ in size");
  ensure(to.device == device_.index() || from.device == device_.index(), "a copy is queued on a third device");
  if (to.bytes == 0) return;
  retain(to.data);
  retain(from.data);
  const auto queue = [&] { queue_->copy({to.data.get(), to.device}, {from.data.get(), from.device}, to.bytes); };
  if (from.device == driver::Address::kHost) return transfer("copy to device", moved_.uploaded, to.bytes, queue);
  if (to.device == driver::Address::kHost) return transfer("copy to host", moved_.downloaded, to.bytes, queue);
  if (to.device == from.device) return transfer("copy on device", moved_.within_device, to.bytes, queue);
  transfer("copy between devices", moved_.between_peers, to.bytes, queue);
}

void Stream::fill(const Memory& memory, Scalar pattern) {
  const int width = bytes_of(pattern.dtype);
  ensure(width <= 4 && memory.bytes % width == 0, "a fill's pattern does not suit its buffer");
  if (memory.bytes == 0) return;
  retain(memory.data);
  transfer("fill", moved_.filled, memory.bytes,
           [&] { queue_->fill(memory.data.get(), static_cast<uint32_t>(pattern.bits), width, memory.bytes / width); });
}

void Stream::attach(const Memory& allocation, driver::Attachment attachment) {
  if (allocation.bytes == 0) return;
  retain(allocation.data);
  queue_->attach(allocation.data.get(), attachment);
}

std::shared_ptr<const driver::Recording> Stream::record(const driver::Code& code,
                                                        std::span<const driver::BoundLaunch> launches) {
  return queue_->record(code, launches);
}

void Stream::replay(const std::shared_ptr<const driver::Recording>& recording) {
  retain(recording);
  queue_->replay(*recording);
}

void Stream::end_span(std::shared_ptr<driver::Stamp> begin, const Timeline::Work& work) {
  open_spans_.push_back({work, std::move(begin), queue_->stamp()});
}

Event Stream::mark() {
  release_finished();
  ++events_;
  unfinished_.push_back({queue_->mark(), std::exchange(retained_, {})});
  const Event& event = unfinished_.back().event;
  return {event.get(), [event, token = event_token_](driver::Event*) {}};
}

void Stream::synchronize() {
  queue_->synchronize();
  retained_.clear();
  unfinished_.clear();
  if (open_spans_.empty()) return;
  Timeline& timeline = *device_.timeline();
  const int stream = timeline.stream_named(fmt::format("device {}, {}", device_.index(), name_));
  for (const auto& [work, begin, end] : std::exchange(open_spans_, {}))
    timeline.add({work, stream, device_.time_of(*begin), end->milliseconds_since(*begin)});
}

void Stream::release_finished() {
  while (!unfinished_.empty() && unfinished_.front().event->is_done()) unfinished_.pop_front();
}

Tree Stream::describe(int id) {
  release_finished();
  return Tree::record({
      {"id", id},
      {"name", name_},
      {"device", device_.index()},
      {"priority", options_.urgent ? "high" : "normal"},
      {"idle", queue_->is_idle()},
      {"events",
       Tree::record(
           {{"total", events_}, {"unreleased", event_token_.use_count() - 1}, {"unfinished", unfinished_.size()}})},
      {"bytes_moved", Tree::record({{"host_to_device", moved_.uploaded},
                                    {"device_to_host", moved_.downloaded},
                                    {"device_to_device", moved_.within_device},
                                    {"peer_to_peer", moved_.between_peers},
                                    {"filled", moved_.filled}})},
  });
}

}  // namespace tjit
