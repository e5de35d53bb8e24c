#include "core/runtime/device.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/support/error.hpp"

namespace tjit {
namespace {

/// Asking what is free takes longer than a small run, so this much is taken to be.
constexpr int64_t kSurelyFreeBytes = int64_t{4} << 20;

LiveResources live;

/// The same pointer, with `on_release` called when its last copy goes.
template <class T, class OnRelease>
std::shared_ptr<T> observed(const std::shared_ptr<T>& pointer, OnRelease on_release) {
  return {pointer.get(), [pointer, on_release](T*) { on_release(); }};
}

}  // namespace

Memory Memory::of(const HostTensor& tensor) {
  auto owner = std::make_shared<HostTensor>(tensor);
  return {{owner, owner->mutable_data()}, tensor.type().bytes()};
}

Memory Memory::slice(int64_t offset, int64_t length) const {
  ensure(offset >= 0 && length >= 0 && offset <= bytes - length, "a view leaves its buffer");
  return {{data, data.get() + offset}, length, device};
}

std::string size_in_words(int64_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  constexpr double kStep = 1024;
  auto amount = static_cast<double>(bytes);
  if (amount < kStep) return fmt::format("{} B", bytes);
  size_t unit = 0;
  for (amount /= kStep; amount >= kStep; amount /= kStep) ++unit;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

LiveResources live_resources() { return live; }

Device::Device(driver::Driver& driver, int index, std::optional<int64_t> memory_limit)
    : index_(index), memory_limit_(memory_limit), device_(driver.open(index)) {}

bool Device::runs(const std::string& architecture) const {
  return std::ranges::count(properties().architectures, architecture) > 0;
}

bool Device::can_copy_to(const Device& other) const { return std::ranges::count(properties().peers, other.index_) > 0; }

bool Device::has_free(int64_t bytes) const { return bytes <= kSurelyFreeBytes || bytes <= free_bytes(); }

void Device::require_room(int64_t new_bytes, int64_t borrowed_bytes) const {
  const int64_t total = usage_->bytes + new_bytes + borrowed_bytes;
  if (memory_limit_ && total > *memory_limit_) {
    unavailable("not enough memory: the run needs {} ({} bytes), and --memory-limit allows {}", size_in_words(total),
                total, size_in_words(*memory_limit_));
  }
  if (!has_free(new_bytes)) {
    unavailable("not enough memory: the run needs {}, and {} has {} free", size_in_words(new_bytes), properties().name,
                size_in_words(free_bytes()));
  }
}

Memory Device::counted(Memory memory) const {
  const auto change = [usage = memory.device == index_ ? usage_ : nullptr](int64_t bytes) {
    live.bytes += bytes;
    if (!usage) return;
    usage->bytes += bytes;
    usage->peak = std::max(usage->peak, usage->bytes);
  };
  change(memory.bytes);
  memory.data = observed(memory.data, [change, bytes = memory.bytes] { change(-bytes); });
  return memory;
}

Memory Device::allocate(int64_t bytes, driver::MemoryKind kind) {
  const int home = kind == driver::MemoryKind::Pinned ? driver::Address::kHost : index_;
  return counted({bytes == 0 ? nullptr : device_->allocate(bytes, kind), bytes, home});
}

Memory Device::borrow(const HostTensor& tensor) {
  ensure(properties().is_host, "only a CPU can borrow the host's memory");
  return counted({Memory::of(tensor).data, tensor.type().bytes(), index_});
}

std::unique_ptr<driver::Code> Device::load(const plan::Plan& plan) {
  if (!runs(plan.target)) unavailable("{} cannot run code for {}", properties().name, plan.target);
  const Target& limits = properties().target;
  const auto require = [&](const plan::Kernel& kernel, int64_t needed, int64_t most, std::string_view what) {
    if (needed <= most) return;
    unavailable("kernel {} needs {} {}, and {} allows {}", kernel.name, needed, what, properties().name, most);
  };
  for (const plan::Kernel& kernel : plan.kernels) {
    require(kernel, kernel.items, limits.max_items, "groups");
    require(kernel, kernel.threads, limits.max_group_threads, "threads in a group");
    require(kernel, kernel.scratch_bytes, limits.max_scratch_bytes, "bytes of shared memory");
  }
  return device_->load(plan);
}

std::unique_ptr<driver::Queue> Device::create_queue(const driver::QueueOptions& options) {
  return device_->create_queue(options);
}

void Device::report_to(Timeline& timeline) {
  const std::unique_ptr<driver::Queue> queue = create_queue({});
  epoch_ = queue->stamp();
  queue->synchronize();
  epoch_time_ = Timeline::now();
  timeline_ = &timeline;
}

Tree Device::describe_properties() const {
  const driver::DeviceProperties& own = properties();
  Tree dtypes = Tree::list();
  for (const DTypeInfo& dtype : kDTypes) dtypes.push(dtype.name);
  return Tree::record({{"index", index_},
                       {"name", own.name},
                       {"architecture", own.target.name},
                       {"runs", Tree::list_of(own.architectures)},
                       {"processors", own.processors},
                       {"vector_bytes", own.target.vector_bytes},
                       {"matrix_units", own.matrix_units.empty() ? "none" : own.matrix_units},
                       {"max_group_threads", own.target.max_group_threads},
                       {"group_memory_bytes", own.target.cache_bytes},
                       {"max_groups", own.target.max_items},
                       {"dtypes", std::move(dtypes)},
                       {"async_streams", own.has_async_streams},
                       {"suggested_streams", own.suggested_streams},
                       {"peers", Tree::list_of(own.peers)}});
}

Tree Device::describe() const {
  return describe_properties().add("total_bytes", properties().total_bytes).add("free_bytes", free_bytes());
}

Tree Device::describe_use() const { return describe_properties().add("peak_bytes", usage_->peak); }

Stream::Stream(Device& device, std::string name, const driver::QueueOptions& options)
    : device_(device), name_(std::move(name)), options_(options), queue_(device.create_queue(options)) {
  ++live.streams;
}

Stream::~Stream() {
  try {
    queue_->synchronize();
  } catch (const std::exception&) {
    // Work is left over only when the run has already failed, and that first failure is the one to report.
  }
  --live.streams;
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
  return observed(unfinished_.back().event, [token = event_token_] {});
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
