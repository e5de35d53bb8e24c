#include "backends/cuda/staging.hpp"

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "core/support/math.hpp"

namespace tjit::cuda {
namespace {

using driver::Address;

constexpr int64_t kSlotBytes = 1 << 20;
constexpr unsigned kMostLanes = 8;
/// Pinning takes milliseconds, so it waits until copies of this much in all have shown that it may pay.
constexpr int64_t kBytesToRepayPinning = 32 << 20;

bool is_pageable(const Context& context, const std::byte* pointer) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  check(context.enter().cuPointerGetAttributes(1, &attribute, &answer, device_pointer(pointer)), "find host memory");
  return type == 0;
}

Address advanced(Address address, int64_t bytes) { return {address.pointer + bytes, address.device}; }

}  // namespace

bool Staging::carries(Address to, Address from, int64_t bytes) {
  const bool is_upload = from.device == Address::kHost;
  if (bytes <= kSlotBytes || !(is_upload || to.device == Address::kHost)) return false;
  if (!is_pageable(context_, is_upload ? from.pointer : to.pointer)) return false;
  offered_bytes_ += bytes;
  if (offered_bytes_ < kBytesToRepayPinning) return false;

  if (lanes_.empty()) {
    const int64_t count = std::clamp(std::thread::hardware_concurrency(), 1U, kMostLanes);
    pinned_ = context_.allocate(2 * count * kSlotBytes, driver::MemoryKind::Pinned);
    for (std::byte* next = pinned_.get(); std::ssize(lanes_) < count; next += 2 * kSlotBytes)
      lanes_.push_back({Slot{next}, Slot{next + kSlotBytes}});
  }
  const int64_t share = round_up(ceil_div(bytes, std::ssize(lanes_)), kSlotBytes);
  std::vector<std::future<void>> threads;
  for (int64_t start = 0; start < bytes; start += share) {
    threads.push_back(std::async(std::launch::async, [=, this] {
      Lane& lane = lanes_[start / share];
      const int64_t length = std::min(share, bytes - start);
      if (is_upload) return upload(lane, advanced(to, start), from.pointer + start, length);
      download(lane, to.pointer + start, advanced(from, start), length);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  return true;
}

void Staging::upload(Lane& lane, Address to, const std::byte* from, int64_t bytes) {
  for (int64_t start = 0; start < bytes; start += kSlotBytes) {
    std::swap(lane[0], lane[1]);
    Slot& slot = lane[0];
    const int64_t length = std::min(kSlotBytes, bytes - start);
    if (slot.copied) slot.copied->wait();
    std::memcpy(slot.memory, from + start, length);
    queue_.copy(advanced(to, start), {slot.memory}, length);
    slot.copied = queue_.mark();
  }
}

void Staging::download(Lane& lane, std::byte* to, Address from, int64_t bytes) {
  const auto request = [&](Slot& slot, int64_t start) {
    if (start >= bytes) return;
    queue_.copy({slot.memory}, advanced(from, start), std::min(kSlotBytes, bytes - start));
    slot.copied = queue_.mark();
  };
  request(lane[0], 0);
  for (int64_t start = 0; start < bytes; start += kSlotBytes) {
    request(lane[1], start + kSlotBytes);
    lane[0].copied->wait();
    std::memcpy(to + start, lane[0].memory, std::min(kSlotBytes, bytes - start));
    std::swap(lane[0], lane[1]);
  }
}

}  // namespace tjit::cuda
