#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "backends/cuda/api.hpp"
#include "core/runtime/driver.hpp"

namespace tjit::cuda {

/// Something of NVIDIA's, with the call that releases it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

/// A GPU's primary context, which is opened when it is first needed. One host thread serves several GPUs, so every call
/// into the driver goes through `enter`.
class Context {
 public:
  explicit Context(int index);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  int index() const { return index_; }
  CUdevice device() const { return device_; }
  int attribute(CUdevice_attribute which) const;

  CUcontext handle() const;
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

  /// Non-blocking. An urgent one has the highest priority.
  Owned<CUstream> create_stream(bool urgent) const;
  /// A new event, because a wait binds to whichever record of an event is the latest.
  Owned<CUevent> record_event(CUstream stream, CUevent_flags flags = CU_EVENT_DISABLE_TIMING) const;
  std::shared_ptr<std::byte> allocate(int64_t bytes, driver::MemoryKind kind) const;
  int64_t free_bytes() const;
  /// The context of this GPU or another. Copies from here reach that one directly if the hardware links them.
  CUcontext reach(int index);

 private:
  int index_;
  CUdevice device_ = 0;
  mutable std::mutex opening_;
  mutable CUcontext context_ = nullptr;
  std::map<int, std::unique_ptr<Context>> peers_;
};

}  // namespace tjit::cuda
