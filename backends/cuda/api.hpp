#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

#include "core/support/dynamic_library.hpp"

/// Declares a member that points to one of NVIDIA's functions in the member `library`. Their headers map names to
/// versions by macro (cuMemAlloc is cuMemAlloc_v2), so the symbol is the expanded name, as the type is.
#define TJIT_IMPORT(function) decltype(&::function) function = library.get<decltype(::function)>(TJIT_QUOTED(function))
#define TJIT_QUOTED(name) #name

/// Whether a graph can branch on a value on the GPU, and launch a kernel before the one ahead of it ends. Both came
/// during CUDA 12, so a driver that merely suits a build for 12 may lack them.
#define TJIT_HAS_DEVICE_CONTROL (CUDA_VERSION >= 13000)

namespace tjit::cuda {

/// The part of the driver API that tjit uses.
struct Api {
  DynamicLibrary library;

  TJIT_IMPORT(cuCtxEnablePeerAccess);
  TJIT_IMPORT(cuCtxGetStreamPriorityRange);
  TJIT_IMPORT(cuCtxSetCurrent);
  TJIT_IMPORT(cuDeviceCanAccessPeer);
  TJIT_IMPORT(cuDeviceGet);
  TJIT_IMPORT(cuDeviceGetAttribute);
  TJIT_IMPORT(cuDeviceGetCount);
  TJIT_IMPORT(cuDeviceGetName);
  TJIT_IMPORT(cuDevicePrimaryCtxRelease);
  TJIT_IMPORT(cuDevicePrimaryCtxRetain);
  TJIT_IMPORT(cuDeviceTotalMem);
  TJIT_IMPORT(cuEventCreate);
  TJIT_IMPORT(cuEventDestroy);
  TJIT_IMPORT(cuEventElapsedTime);
  TJIT_IMPORT(cuEventQuery);
  TJIT_IMPORT(cuEventRecord);
  TJIT_IMPORT(cuEventSynchronize);
  TJIT_IMPORT(cuFuncGetAttribute);
  TJIT_IMPORT(cuFuncSetAttribute);
  TJIT_IMPORT(cuGetErrorString);
  TJIT_IMPORT(cuGraphDestroy);
  TJIT_IMPORT(cuGraphExecDestroy);
  TJIT_IMPORT(cuGraphInstantiateWithFlags);
  TJIT_IMPORT(cuGraphLaunch);
  TJIT_IMPORT(cuLaunchKernelEx);
  TJIT_IMPORT(cuMemAlloc);
  TJIT_IMPORT(cuMemAllocManaged);
  TJIT_IMPORT(cuMemFree);
  TJIT_IMPORT(cuMemFreeHost);
  TJIT_IMPORT(cuMemGetInfo);
  TJIT_IMPORT(cuMemHostAlloc);
  TJIT_IMPORT(cuMemcpyAsync);
  TJIT_IMPORT(cuMemcpyPeerAsync);
  TJIT_IMPORT(cuMemsetD16Async);
  TJIT_IMPORT(cuMemsetD32Async);
  TJIT_IMPORT(cuMemsetD8Async);
  TJIT_IMPORT(cuModuleGetFunction);
  TJIT_IMPORT(cuModuleLoadData);
  TJIT_IMPORT(cuModuleUnload);
  TJIT_IMPORT(cuPointerGetAttributes);
  TJIT_IMPORT(cuStreamAttachMemAsync);
  TJIT_IMPORT(cuStreamBeginCapture);
  TJIT_IMPORT(cuStreamCreateWithPriority);
  TJIT_IMPORT(cuStreamDestroy);
  TJIT_IMPORT(cuStreamEndCapture);
  TJIT_IMPORT(cuStreamQuery);
  TJIT_IMPORT(cuStreamSynchronize);
  TJIT_IMPORT(cuStreamWaitEvent);
#if TJIT_HAS_DEVICE_CONTROL
  TJIT_IMPORT(cuGraphAddNode);
  TJIT_IMPORT(cuGraphConditionalHandleCreate);
  TJIT_IMPORT(cuGraphCreate);
  TJIT_IMPORT(cuGraphGetNodes);
  TJIT_IMPORT(cuStreamBeginCaptureToGraph);
#endif
};

/// Loads and starts the driver on first use. Throws as unavailable, with the reason, unless it has a GPU.
const Api& api();

/// Throws "cannot ACTION: REASON" unless the call succeeded: as a bug if tjit misused the GPU, else as unavailable.
void check(CUresult result, std::string_view action);

/// One of the toolkit's libraries, from the loader's search path, from where the toolkit was at build time, or from
/// where NVIDIA installs it.
DynamicLibrary open_toolkit_library(std::string what, const std::string& file);

inline CUdeviceptr device_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace tjit::cuda
