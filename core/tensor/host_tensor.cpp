#include "core/tensor/host_tensor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/support/error.hpp"
#include "core/support/machine.hpp"
#include "core/support/sanitizer.hpp"

namespace tjit {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20U;

/// Kernels read such memory in place, and filling small pages takes several times as long as the copy itself.
std::shared_ptr<std::byte> allocate_zeros(size_t bytes) {
  if (bytes >= 2 * kHugePage && std::cmp_greater(bytes, free_memory())) return nullptr;
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
  size_t room = bytes + alignment;
  void* start = std::calloc(room, 1);
  if (start == nullptr) return nullptr;
  const std::shared_ptr<void> owner(start, std::free);
  std::align(alignment, bytes, start, room);
  forbid_bytes(owner.get(), bytes + alignment);
  allow_bytes(start, bytes);
  if (alignment == kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
  return {owner, static_cast<std::byte*>(start)};
}

/// Calls `use` with a zero of the unsigned type that is as wide as an element. The interpreter spends most of its time
/// on single elements, and a copy whose length is a constant is one instruction.
auto with_word(DType dtype, auto use) {
  switch (bytes_of(dtype)) {
    case 1: return use(uint8_t{});
    case 2: return use(uint16_t{});
    case 4: return use(uint32_t{});
    default: return use(uint64_t{});
  }
}

}  // namespace

HostTensor::HostTensor(TensorType type) : type_(std::move(type)), data_(allocate_zeros(type_.bytes())) {
  if (!data_) unavailable("not enough memory for a tensor of type {}", to_string(type_));
}

Scalar HostTensor::at(int64_t position) const {
  return with_word(type_.dtype, [&](auto word) {
    std::memcpy(&word, data() + position * sizeof word, sizeof word);
    return Scalar{type_.dtype, word};
  });
}

void HostTensor::set(int64_t position, Scalar value) {
  const uint64_t bits = value.dtype == type_.dtype ? value.bits : value.cast(type_.dtype).bits;
  with_word(type_.dtype, [&](auto word) { std::memcpy(mutable_data() + position * sizeof word, &bits, sizeof word); });
}

HostTensor copy_of(const HostTensor& tensor) {
  HostTensor copy(tensor.type());
  std::copy_n(tensor.data(), tensor.type().bytes(), copy.mutable_data());
  return copy;
}

}  // namespace tjit
