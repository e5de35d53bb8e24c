// Devices, contexts and errors.

#include "tests/standin/library/machine.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace standin {
namespace {

std::mutex mutex;
std::vector<Device> devices;
thread_local Device* current = nullptr;
thread_local Refusal last_refusal;

Device& device_at(CUdevice index) {
  require(!devices.empty(), "cuInit has not been called", CUDA_ERROR_NOT_INITIALIZED);
  require(index >= 0 && index < std::ssize(devices), "there is no such device", CUDA_ERROR_INVALID_DEVICE);
  return devices[index];
}

int attribute(CUdevice_attribute which) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return kMaxSharedBytes;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT: return 3;
    default: throw Refusal{CUDA_ERROR_NOT_SUPPORTED, "the stand-in lacks this attribute"};
  }
}

int setting(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atoi(text) : otherwise;
}

}  // namespace

Device& current_device() {
  require(current != nullptr && current->retains > 0, "no context is current", CUDA_ERROR_INVALID_CONTEXT);
  static const int last_call = setting("TJIT_STANDIN_LAST_CALL", 0);
  if (static int64_t calls = 0; ++calls == last_call)
    current->fault = Refusal{CUDA_ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error encountered"};
  if (current->fault) throw Refusal(*current->fault);
  return *current;
}

Device& device_of(CUcontext context) {
  for (Device& device : devices) {
    if (reinterpret_cast<CUcontext>(&device) == context && device.retains > 0) return device;
  }
  throw Refusal{CUDA_ERROR_INVALID_CONTEXT, "the context is not retained"};
}

CUresult serve(const std::function<void()>& body) {
  const std::scoped_lock lock(mutex);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    last_refusal = refusal;
    return refusal.code;
  }
}

CUresult serve_release(const std::function<void()>& body) {
  if (serve(body) == CUDA_SUCCESS) return CUDA_SUCCESS;
  std::fprintf(stderr, "stand-in: a release failed: %s\n", last_refusal.reason.c_str());
  std::abort();
}

void Object::require_current() const {
  require(&current_device() == &device_, "the object's context is not the current one", CUDA_ERROR_INVALID_CONTEXT);
}

void Object::release() {
  require(current == &device_, "the object's context is not the current one", CUDA_ERROR_INVALID_CONTEXT);
  --device_.objects;
}

}  // namespace standin

using namespace standin;

CUresult cuInit(unsigned int /*flags*/) {
  return serve([] {
    if (devices.empty()) devices.resize(setting("TJIT_STANDIN_DEVICES", 3));
    require(!devices.empty(), "there is no device", CUDA_ERROR_NO_DEVICE);
  });
}

CUresult cuDriverGetVersion(int* version) {
  return serve([&] { *version = setting("TJIT_STANDIN_VERSION", CUDA_VERSION); });
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == last_refusal.code ? last_refusal.reason.c_str() : "an error that the stand-in did not give";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return serve([&] {
    device_at(0);
    *count = static_cast<int>(devices.size());
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return serve([&] {
    device_at(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return serve([&] { std::snprintf(name, length, "test stand-in %d (not a GPU)", device); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return serve([&] { *bytes = kDeviceBytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  return serve([&] { *value = attribute(which); });
}

/// Devices are linked in pairs, so that a third is linked to neither of the first two.
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return serve([&] { *can = (device ^ peer) == 1 ? 1 : 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return serve([&] {
    ++device_at(device).retains;
    *context = reinterpret_cast<CUcontext>(&device_at(device));
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice index) {
  return serve_release([&] {
    Device& device = device_at(index);
    require(device.retains > 0, "the context is not retained");
    if (--device.retains > 0) return;
    require(device.objects == 0, "the context still holds memory, streams, events, modules or graphs");
    device = {};
    for (Device& other : devices) other.peers.erase(&device);
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return serve([&] { current = context != nullptr ? &device_of(context) : nullptr; });
}

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
  return serve([&] {
    current_device();
    *lowest = 0;
    *highest = -5;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned int /*flags*/) {
  return serve([&] {
    const Device* other = &device_of(peer);
    require(((&current_device() - devices.data()) ^ (other - devices.data())) == 1, "the devices are not linked",
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    require(current_device().peers.insert(other).second, "peer access is on already",
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}
