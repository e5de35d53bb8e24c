#include "core/runtime/context.hpp"

#include <algorithm>
#include <utility>

#include "core/plan/arrange.hpp"
#include "core/support/error.hpp"
#include "core/support/sanitizer.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

constexpr int64_t kGuardBytes = plan::kAlignment;
/// All ones are a NaN in every float type.
constexpr Scalar kPoison{DType::U8, 0xff};

/// Differs between buffers, so that a kernel which copies past the end of both is caught.
Scalar guard_mark(int buffer) { return {DType::U8, 0x81 + static_cast<uint64_t>(buffer) % 0x7d}; }

bool varies_by_replica(const plan::Plan& plan, const plan::Launch& launch) {
  return std::holds_alternative<plan::AllReduceCall>(launch.call) ||
         std::ranges::any_of(launch.arguments, [&](const plan::Argument& argument) {
           return plan.buffers[argument.buffer].role == Role::Replica;
         });
}

std::vector<bool> used_by_routines(const plan::Plan& plan) {
  std::vector<bool> used(plan.buffers.size());
  for (const plan::Procedure& routine : plan.routines) {
    for (const int output : routine.outputs) used[output] = true;
    if (routine.until) used[*routine.until] = true;
    for (const plan::Launch& launch : routine.launches) {
      for (const plan::Argument& argument : launch.arguments) used[argument.buffer] = true;
    }
  }
  return used;
}

}  // namespace

Layout::Layout(const plan::Plan& plan, const Options& options) {
  setup_varies = std::ranges::any_of(plan.setup.launches,
                                     [&](const plan::Launch& launch) { return varies_by_replica(plan, launch); });
  const std::vector<bool> in_steps = used_by_routines(plan);
  const int64_t gap = options.guarded ? kGuardBytes : 0;

  for (int id = 0; id < std::ssize(plan.buffers); ++id) {
    const plan::Buffer& buffer = plan.buffers[id];
    const int64_t bytes = plan::padded_bytes(buffer.type.bytes());
    const auto append_to = [&](PoolLayout& pool) {
      pool.entries.push_back({id, pool.bytes + gap});
      pool.bytes = plan::padded_bytes(pool.bytes + bytes + 2 * gap);
    };
    const bool is_loaded = (buffer.role == Role::Input || buffer.role == Role::Weight) && !buffer.initialised;
    const bool is_read_only = buffer.role == Role::Input || buffer.role == Role::Weight || buffer.role == Role::Derived;

    if (buffer.role == Role::Temporary && !options.guarded) {
      temporaries.entries.push_back({id, buffer.offset});
      temporaries.bytes = std::max(temporaries.bytes, buffer.offset + bytes);
    } else if (!is_loaded && (!is_read_only || setup_varies)) {
      append_to(buffer.role == Role::Temporary ? temporaries : state);
    } else {
      if (!in_steps[id]) setup_only.push_back(id);
      if (is_loaded && (in_steps[id] ? options.borrows_for_steps : options.borrows)) {
        borrowed.push_back(id);
        borrowed_bytes += buffer.type.bytes();
      } else {
        append_to(in_steps[id] ? weights : setup);
      }
    }
  }
}

DeviceContext::DeviceContext(const plan::Plan& plan, Device& device, std::string name, DeviceContext* parent)
    : plan_(plan), device_(device), name_(std::move(name)), parent_(parent), buffers_(plan.buffers.size()) {}

const Memory& DeviceContext::memory(int buffer) const {
  const DeviceContext* owner = this;
  while (owner != nullptr && !owner->owns(buffer)) owner = owner->parent_;
  if (owner == nullptr) bug("a buffer is in no context");
  return *owner->buffers_[buffer];
}

Memory DeviceContext::add_pool(const PoolLayout& layout, driver::MemoryKind kind) {
  Memory pool = device_.allocate(layout.bytes, kind);
  for (const auto& [buffer, offset] : layout.entries) {
    buffers_[buffer] = pool.slice(offset, plan_.buffers[buffer].type.bytes());
  }
  if (!layout.entries.empty()) pools_.push_back({&layout, kind});
  return pool;
}

void DeviceContext::add_borrowed(int buffer, const HostTensor& tensor) {
  buffers_[buffer] = device_.borrow(tensor);
  borrowed_.push_back(buffer);
}

Memory DeviceContext::rebind(int buffer, Memory memory) {
  if (!owns(buffer) && parent_ != nullptr) return parent_->rebind(buffer, std::move(memory));
  ensure(owns(buffer) && buffers_[buffer]->bytes == memory.bytes, "a buffer is moved to memory of another size");
  return std::exchange(*buffers_[buffer], std::move(memory));
}

void DeviceContext::poison(Stream& stream, const PoolLayout& layout, const Memory& pool) {
  stream.fill(pool, kPoison);
  for (const auto& [buffer, offset] : layout.entries) {
    for (const int64_t start : {offset - kGuardBytes, offset + memory(buffer).bytes}) {
      guards_.push_back({buffer, pool.slice(start, kGuardBytes)});
      stream.fill(guards_.back().bytes, guard_mark(buffer));
    }
  }
}

void DeviceContext::fence(Stream& stream, const PoolLayout& layout, const Memory& pool) const {
  stream.synchronize();
  forbid_bytes(pool.data.get(), pool.bytes);
  for (const auto& [buffer, offset] : layout.entries) allow_bytes(pool.data.get() + offset, memory(buffer).bytes);
}

void DeviceContext::check_guards(Stream& stream) const {
  const HostTensor found({DType::U8, {std::ssize(guards_), kGuardBytes}});
  const Memory copies = Memory::of(found);
  for (int64_t i = 0; i < std::ssize(guards_); ++i) {
    allow_bytes(guards_[i].bytes.data.get(), kGuardBytes);
    stream.copy(copies.slice(i * kGuardBytes, kGuardBytes), guards_[i].bytes);
  }
  stream.synchronize();
  for (const Guard& guard : guards_) forbid_bytes(guard.bytes.data.get(), kGuardBytes);
  for (int64_t i = 0; i < copies.bytes; ++i) {
    const int buffer = guards_[i / kGuardBytes].buffer;
    if (static_cast<uint64_t>(found.data()[i]) == guard_mark(buffer).bits) continue;
    bug(fmt::format("a kernel wrote outside buffer {} ('{}')", buffer, plan_.buffers[buffer].name));
  }
}

Tree DeviceContext::describe() const {
  Tree pools = Tree::list();
  for (size_t id = 0; id < pools_.size(); ++id) {
    const auto& [layout, kind] = pools_[id];
    Tree entries = Tree::list();
    for (const auto& [buffer, offset] : layout->entries) {
      entries.push(Tree::record({{"buffer", buffer},
                                 {"name", plan_.buffers[buffer].name},
                                 {"offset", offset},
                                 {"bytes", plan_.buffers[buffer].type.bytes()}}));
    }
    pools.push(Tree::record({{"id", id},
                             {"name", layout->name},
                             {"memory", kind == driver::MemoryKind::Managed ? "managed" : "device"},
                             {"bytes", layout->bytes},
                             {"buffers", std::move(entries)}}));
  }
  return Tree::record({{"name", name_},
                       {"device", device_.index()},
                       {"pools", std::move(pools)},
                       {"borrowed", Tree::list_of(borrowed_)}});
}

}  // namespace tjit
