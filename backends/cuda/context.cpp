#include "backends/cuda/context.hpp"

#include "core/support/error.hpp"

namespace tjit::cuda {

Context::Context(int index) : index_(index) {
  const std::string action = fmt::format("open GPU {}", index);
  check(api().cuDeviceGet(&device_, index), action);
  check(api().cuDevicePrimaryCtxRetain(&context_, device_), action);
}

Context::~Context() { api().cuDevicePrimaryCtxRelease(device_); }

int Context::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(api().cuDeviceGetAttribute(&value, which, device_), "read the GPU's limits");
  return value;
}

const Api& Context::enter() const {
  check(api().cuCtxSetCurrent(context_), "use the GPU");
  return api();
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
  if (index == index_) return context_;
  if (const auto known = peers_.find(index); known != peers_.end()) return known->second->context_;

  auto peer = std::make_unique<Context>(index);
  int is_linked = 0;
  check(api().cuDeviceCanAccessPeer(&is_linked, device_, peer->device_), "find the GPU's peers");
  // If this fails, the driver copies through host memory, as it does between GPUs that are not linked.
  if (is_linked != 0) enter().cuCtxEnablePeerAccess(peer->context_, 0);
  return peers_.emplace(index, std::move(peer)).first->second->context_;
}

}  // namespace tjit::cuda
