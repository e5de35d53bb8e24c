#include "core/runtime/device.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

/// Asking what is free takes longer than a small run, so this much is taken to be.
constexpr int64_t kSurelyFreeBytes = int64_t{4} << 20;

LiveResources live;

}  // namespace

Memory Memory::of(const HostTensor& tensor) {
  auto owner = std::make_shared<HostTensor>(tensor);
  return {{owner, owner->mutable_data()}, tensor.type().bytes()};
}

Memory Memory::slice(int64_t offset, int64_t length) const {
  ensure(offset >= 0 && length >= 0 && offset <= bytes - length, "a view leaves its buffer");
  return {{data, data.get() + offset}, length, device};
}

LiveResources& live_resources() { return live; }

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
  memory.data = {memory.data.get(),
                 [change, owner = memory.data, bytes = memory.bytes](std::byte*) { change(-bytes); }};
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

}  // namespace tjit
