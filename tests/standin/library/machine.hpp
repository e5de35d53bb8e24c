#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "core/support/format.hpp"

/// A stand-in for NVIDIA's driver, for tests on machines with no GPU. It refuses whatever the documentation leaves
/// undefined, and runs queued work as late as the rules allow. docs/cuda.md lists what it can and cannot show.
namespace standin {

/// Ends a call into the driver with an error. cuGetErrorString then gives the reason.
struct Refusal {
  CUresult code;
  std::string reason;
};

inline void require(bool rule, const char* reason, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!rule) throw Refusal{code, reason};
}

/// A GPU and its primary context.
struct Device {
  int retains = 0;
  int objects = 0;
  size_t used_bytes = 0;
  std::set<const Device*> peers;  ///< Those whose memory its kernels may use.
  std::optional<Refusal> fault;   ///< The first failure of queued work, with which every later call fails.
};

constexpr size_t kDeviceBytes = size_t{8} << 30;
constexpr int kDefaultSharedBytes = 48 << 10;
constexpr int kMaxSharedBytes = 227 << 10;

/// The device of the thread's current context. Refuses if there is none, or if it has faulted.
Device& current_device();
Device& device_of(CUcontext context);

/// Runs the body of a driver function, one at a time.
CUresult serve(const std::function<void()>& body);
/// For functions that release something. Callers rightly ignore their results, so a refusal ends the process.
CUresult serve_release(const std::function<void()>& body);

/// Belongs to the context that was current when it was made, and must be released before that context is.
class Object {
 public:
  Object() : device_(current_device()) { ++device_.objects; }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  Device& device() const { return device_; }
  void require_current() const;
  void release();

 private:
  Device& device_;
};

/// The live objects of one kind. A handle is never given out twice, so a stale one is always noticed.
template <class Handle, class Target>
class Handles {
 public:
  Handle add(std::shared_ptr<Target> target) {
    const auto handle = reinterpret_cast<Handle>(next_++);
    live_.emplace(handle, std::move(target));
    return handle;
  }

  std::shared_ptr<Target> at(Handle handle) const {
    require(live_.contains(handle), "the handle is null or has been destroyed", CUDA_ERROR_INVALID_HANDLE);
    return live_.at(handle);
  }

  /// Also requires that the object's context is the current one.
  std::shared_ptr<Target> in_context(Handle handle) const {
    auto target = at(handle);
    target->require_current();
    return target;
  }

  void release(Handle handle) {
    at(handle)->release();
    live_.erase(handle);
  }

 private:
  uintptr_t next_ = 0x100;
  std::map<Handle, std::shared_ptr<Target>> live_;
};

/// Queues work on a stream of the current context, or adds it to the graph that the stream is capturing.
/// The work fails by throwing a Refusal.
using Work = std::function<void(CUstream running_on)>;
void enqueue(CUstream stream, Work work);

/// What follows the cubin in the stand-in's NVRTC output: this mark, the architecture, a line break, and the source.
constexpr std::string_view kSourceMark = "// stand-in source for sm_";

}  // namespace standin
