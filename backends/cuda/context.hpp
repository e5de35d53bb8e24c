#pragma once

#include <functional>
#include <map>
#include <memory>

#include "backends/cuda/api.hpp"
#include "core/runtime/driver.hpp"

namespace tjit::cuda {

/// Something of NVIDIA's, with the call that releases it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// A GPU's primary context. One host thread serves several GPUs, so every call into the driver goes through `enter`.
class Context {
 public:
  explicit Context(int index);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int index() const { return index_; }
  CUdevice device() const { return device_; }
  int attribute(CUdevice_attribute which) const;

  /// Makes this the thread's current context.
  const Api& enter() const;
  /// Will call `release` with this context current. That can fail only after an error which has been reported.
  template <class Handle, class Release>
  Owned<Handle> own(Handle handle, Release release) const {
    return {handle, [this, release](Handle owned) {
              api().cuCtxSetCurrent(context_);
              release(owned);
            }};
  }

  std::shared_ptr<std::byte> allocate(int64_t bytes, driver::MemoryKind kind) const;
  int64_t free_bytes() const;
  /// The context of this GPU or another. Copies from here reach that one directly if the hardware links them.
  CUcontext reach(int index);

 private:
  int index_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::map<int, std::unique_ptr<Context>> peers_;
};

}  // namespace tjit::cuda
