#include "backends/cuda/context.hpp"

#include "core/support/error.hpp"

namespace tjit::cuda {

Context::Context(int index) : index_(index) {
  check(api().cuDeviceGet(&device_, index), fmt::format("find GPU {}", index));
}

Context::~Context() {
  if (context_ != nullptr) api().cuDevicePrimaryCtxRelease(device_);
}

CUcontext Context::handle() const {
  const std::scoped_lock lock(opening_);
  if (context_ != nullptr) return context_;
  CUcontext opened = nullptr;
  check(api().cuDevicePrimaryCtxRetain(&opened, device_), fmt::format("open GPU {}", index_));
  return context_ = opened;
}

int Context::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(api().cuDeviceGetAttribute(&value, which, device_), "read the GPU's limits");
  return value;
}

const Api& Context::enter() const {
  check(api().cuCtxSetCurrent(handle()), "use the GPU");
  return api();
}

Owned<CUstream> Context::create_stream(bool urgent) const {
  const Api& cu = enter();
  int lowest = 0;
  int highest = 0;
  CUstream stream = nullptr;
  check(cu.cuCtxGetStreamPriorityRange(&lowest, &highest), "read the GPU's priorities");
  check(cu.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, urgent ? highest : lowest),
        "create a GPU stream");
  return own(stream, cu.cuStreamDestroy);
}

Owned<CUevent> Context::record_event(CUstream stream, CUevent_flags flags) const {
  const Api& cu = enter();
  CUevent event = nullptr;
  check(cu.cuEventCreate(&event, flags), "create a GPU event");
  Owned<CUevent> owner = own(event, cu.cuEventDestroy);
  check(cu.cuEventRecord(event, stream), "record a GPU event");
  return owner;
}

std::shared_ptr<std::byte> Context::allocate(int64_t bytes, driver::MemoryKind kind) const {
  const Api& cu = enter();
  if (kind == driver::MemoryKind::Pinned) {
    void* pointer = nullptr;
    check(cu.cuMemHostAlloc(&pointer, bytes, CU_MEMHOSTALLOC_PORTABLE), fmt::format("pin {} bytes of memory", bytes));
    return own(static_cast<std::byte*>(pointer), cu.cuMemFreeHost);
  }

  const std::string action = fmt::format("allocate {} bytes of memory on GPU {}", bytes, index_);
  CUdeviceptr address = 0;
  if (kind == driver::MemoryKind::Managed) {
    // The driver would grant it, but paging to and from the host can hang a GPU.
    if (bytes > free_bytes()) check(CUDA_ERROR_OUT_OF_MEMORY, action);
    check(cu.cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL), action);
  } else {
    check(cu.cuMemAlloc(&address, bytes), action);
  }
  return own(reinterpret_cast<std::byte*>(address), [](std::byte* owned) { api().cuMemFree(device_pointer(owned)); });
}

int64_t Context::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  check(enter().cuMemGetInfo(&free, &total), "read the GPU's free memory");
  return static_cast<int64_t>(free);
}

CUcontext Context::reach(int index) {
  if (index == index_) return handle();
  if (const auto known = peers_.find(index); known != peers_.end()) return known->second->handle();

  auto peer = std::make_unique<Context>(index);
  int is_linked = 0;
  check(api().cuDeviceCanAccessPeer(&is_linked, device_, peer->device_), "find the GPU's peers");
  // If this fails, the driver copies through host memory, as it does between GPUs that are not linked.
  if (is_linked != 0) enter().cuCtxEnablePeerAccess(peer->handle(), 0);
  return peers_.emplace(index, std::move(peer)).first->second->handle();
}

}  // namespace tjit::cuda
