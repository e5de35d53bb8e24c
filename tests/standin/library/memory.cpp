// Allocations, copies and fills.

#include "tests/standin/library/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/support/math.hpp"

namespace standin {

struct Allocation : Object {
  enum class Kind { Device, Managed, Pinned };

  Kind kind = Kind::Device;
  CUdeviceptr address = 0;
  std::optional<GuardedBytes> bytes;    ///< Until it is freed.
  std::optional<CUstream> attached_to;  ///< Of managed memory: nothing for every stream, and null for the host.
};

namespace {

constexpr std::byte kPoison{0xff};  // NaN in every float type.
constexpr std::byte kMargin{0xa5};
constexpr size_t kGuardBytes = size_t{1} << 20;
constexpr size_t kAlignment = 256;
constexpr size_t kWidestAccess = 16;
/// Device addresses start where no host has memory, so that host code which reads one crashes. None is used twice.
constexpr CUdeviceptr kFirstDeviceAddress = CUdeviceptr{1} << 62;

const size_t page_bytes = sysconf(_SC_PAGESIZE);
CUdeviceptr next_device_address = kFirstDeviceAddress;
std::map<CUdeviceptr, std::shared_ptr<Allocation>> allocations;

size_t round_up(size_t bytes, size_t multiple) {
  return tjit::round_up(static_cast<int64_t>(bytes), static_cast<int64_t>(multiple));
}

CUdeviceptr allocate(size_t bytes, Allocation::Kind kind) {
  require(bytes > 0, "an allocation is empty");
  require(bytes <= kDeviceBytes - current_device().used_bytes, "out of memory", CUDA_ERROR_OUT_OF_MEMORY);
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = kind;
  if (kind == Allocation::Kind::Device) {
    allocation->bytes.emplace(bytes, kWidestAccess);
    allocation->address = next_device_address;
    next_device_address += round_up(bytes, kAlignment) + kAlignment;
  } else {
    allocation->address = reinterpret_cast<CUdeviceptr>(allocation->bytes.emplace(bytes, kAlignment).data());
  }
  if (kind != Allocation::Kind::Pinned) allocation->device().used_bytes += bytes;
  return allocations.emplace(allocation->address, allocation).first->first;
}

/// The real driver may first wait for queued work, but does not promise to.
CUresult deallocate(CUdeviceptr address, bool is_pinned) {
  return serve_release([&] {
    require(allocations.contains(address), "the address is not that of an allocation");
    const std::shared_ptr<Allocation> allocation = allocations.at(address);
    require((allocation->kind == Allocation::Kind::Pinned) == is_pinned, "the memory is of the other kind");
    allocation->release();
    if (!is_pinned) allocation->device().used_bytes -= allocation->bytes->size();
    allocation->bytes.reset();
    allocations.erase(address);
  });
}

void copy(const Reference& to, const Reference& from, size_t bytes, CUstream stream) {
  enqueue(stream, [=](CUstream running_on) {
    std::byte* destination = to.use(running_on);
    const std::byte* source = from.use(running_on);
    require(destination + bytes <= source || source + bytes <= destination, "a copy overlaps itself",
            CUDA_ERROR_ILLEGAL_ADDRESS);
    std::memcpy(destination, source, bytes);
  });
}

template <class Pattern>
CUresult fill(CUdeviceptr address, Pattern pattern, size_t count, CUstream stream) {
  return serve([&] {
    require(address % sizeof(Pattern) == 0, "a fill is not aligned to its pattern");
    const Reference to(address, count * sizeof(Pattern));
    to.require_reachable();
    enqueue(stream, [=](CUstream on) { std::fill_n(reinterpret_cast<Pattern*>(to.use(on)), count, pattern); });
  });
}

}  // namespace

GuardedBytes::GuardedBytes(size_t bytes, size_t alignment) : bytes_(bytes), usable_bytes_(round_up(bytes, page_bytes)) {
  void* mapping = mmap(nullptr, usable_bytes_ + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapping != MAP_FAILED, "out of memory", CUDA_ERROR_OUT_OF_MEMORY);
  usable_ = static_cast<std::byte*>(mapping) + kGuardBytes;
  data_ = usable_ + usable_bytes_ - round_up(bytes, alignment);
  mprotect(usable_, usable_bytes_, PROT_READ | PROT_WRITE);
  std::fill(usable_, data_, kMargin);
  std::fill(data_ + bytes_, usable_ + usable_bytes_, kMargin);
  poison();
}

GuardedBytes::~GuardedBytes() { munmap(usable_ - kGuardBytes, usable_bytes_ + 2 * kGuardBytes); }

void GuardedBytes::poison() const { std::memset(data_, static_cast<int>(kPoison), bytes_); }

void GuardedBytes::check_margins() const {
  const auto is_intact = [](const std::byte* from, const std::byte* to) {
    return std::count(from, to, kMargin) == to - from;
  };
  require(is_intact(usable_, data_) && is_intact(data_ + bytes_, usable_ + usable_bytes_),
          "a kernel wrote just outside its memory", CUDA_ERROR_ILLEGAL_ADDRESS);
}

Reference::Reference(CUdeviceptr address, size_t bytes) : address_(address) {
  if (const auto after = allocations.upper_bound(address); after != allocations.begin()) {
    const std::shared_ptr<Allocation>& nearest = std::prev(after)->second;
    const CUdeviceptr end = nearest->address + nearest->bytes->size();
    if (address <= end) {
      require(bytes <= end - address, "the bytes run past the end of their allocation");
      allocation_ = nearest;
    }
  }
  require(allocation_ || address < kFirstDeviceAddress, "the device address is in no allocation");
}

const Device* Reference::device() const { return allocation_ ? &allocation_->device() : nullptr; }

void Reference::require_reachable() const {
  require(allocation_ != nullptr, "the GPU cannot reach pageable host memory");
  const Device& user = current_device();
  require(allocation_->kind != Allocation::Kind::Device || device() == &user || user.peers.contains(device()),
          "the memory is on another device, and peer access is off");
}

std::byte* Reference::use(CUstream stream) const {
  if (!allocation_) return reinterpret_cast<std::byte*>(address_);
  require(allocation_->bytes.has_value(), "queued work used memory after it was freed", CUDA_ERROR_ILLEGAL_ADDRESS);
  require(allocation_->attached_to.value_or(stream) == stream,
          "a stream used managed memory that is attached elsewhere", CUDA_ERROR_ILLEGAL_ADDRESS);
  return allocation_->bytes->data() + (address_ - allocation_->address);
}

void Reference::check_margins() const { allocation_->bytes->check_margins(); }

}  // namespace standin

using namespace standin;

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return serve([&] {
    *free = kDeviceBytes - current_device().used_bytes;
    *total = kDeviceBytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return serve([&] { *address = allocate(bytes, Allocation::Kind::Device); });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned int flags) {
  return serve([&] {
    require(flags == CU_MEM_ATTACH_GLOBAL, "the stand-in attaches new managed memory only globally");
    *address = allocate(bytes, Allocation::Kind::Managed);
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned int flags) {
  return serve([&] {
    require(flags == CU_MEMHOSTALLOC_PORTABLE, "pinned memory must be portable, since there are several devices");
    *pointer = reinterpret_cast<void*>(allocate(bytes, Allocation::Kind::Pinned));
  });
}

CUresult cuMemFree(CUdeviceptr address) { return deallocate(address, false); }
CUresult cuMemFreeHost(void* pointer) { return deallocate(reinterpret_cast<CUdeviceptr>(pointer), true); }

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute* which, void** answers, CUdeviceptr address) {
  return serve([&] {
    require(count == 1 && *which == CU_POINTER_ATTRIBUTE_MEMORY_TYPE, "the stand-in lacks this attribute");
    const CUmemorytype known = address < kFirstDeviceAddress ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    *static_cast<unsigned*>(*answers) = Reference(address, 1).device() != nullptr ? unsigned{known} : 0;
  });
}

CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, size_t bytes, unsigned int flags) {
  return serve([&] {
    require(allocations.contains(address) && allocations.at(address)->kind == Allocation::Kind::Managed && bytes == 0,
            "only a whole managed allocation can be attached");
    enqueue(stream, [flags, allocation = allocations.at(address)](CUstream running_on) {
      allocation->attached_to = flags == CU_MEM_ATTACH_SINGLE ? running_on : nullptr;
      if (flags == CU_MEM_ATTACH_GLOBAL) allocation->attached_to.reset();
    });
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return serve([&] { copy({to, bytes}, {from, bytes}, bytes, stream); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
  return serve([&] {
    const Reference destination(to, bytes);
    const Reference source(from, bytes);
    require(destination.device() == &device_of(to_context) && source.device() == &device_of(from_context),
            "a peer copy names the wrong contexts");
    copy(destination, source, bytes, stream);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char pattern, size_t count, CUstream stream) {
  return fill(address, pattern, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short pattern, size_t count, CUstream stream) {
  return fill(address, pattern, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned int pattern, size_t count, CUstream stream) {
  return fill(address, pattern, count, stream);
}
