#include "backends/cuda/queue.hpp"

#include <array>
#include <atomic>
#include <optional>

#include "backends/cuda/recorder.hpp"
#include "backends/cuda/staging.hpp"

namespace tjit::cuda {
namespace {

constexpr std::string_view kFinish = "finish the work on the GPU";

bool is_finished(CUresult answer) {
  if (answer == CUDA_ERROR_NOT_READY) return false;
  check(answer, kFinish);
  return true;
}

class Event : public driver::Event, public driver::Stamp {
 public:
  Event(const Context& context, CUstream stream, CUevent_flags flags)
      : context_(context), event_(context.record_event(stream, flags)) {}

  CUevent handle() const { return event_.get(); }
  bool is_done() override { return is_finished(context_.enter().cuEventQuery(handle())); }
  void wait() override { check(context_.enter().cuEventSynchronize(handle()), kFinish); }

  double milliseconds_since(const Stamp& earlier) const override {
    float elapsed = 0;
    check(context_.enter().cuEventElapsedTime(&elapsed, static_cast<const Event&>(earlier).handle(), handle()),
          "time the work on the GPU");
    return elapsed;
  }

 private:
  const Context& context_;
  Owned<CUevent> event_;
};

/// A graph, or the only kernel of a step. That can start early, which the first kernel of a graph cannot.
struct Recording : driver::Recording {
  Owned<CUgraphExec> graph;
  std::optional<KernelLaunch> kernel;
};

class Queue : public driver::Queue {
 public:
  Queue(Context& context, bool urgent)
      : context_(context),
        recorder_(context, urgent),
        staging_(context, *this),
        stream_(context.create_stream(urgent)) {}

  void copy(driver::Address to, driver::Address from, int64_t bytes) override {
    if (staging_.carries(to, from, bytes)) return;
    const CUdeviceptr destination = device_pointer(to.pointer);
    const CUdeviceptr source = device_pointer(from.pointer);
    if (to.device == from.device || to.device == driver::Address::kHost || from.device == driver::Address::kHost) {
      check(context_.enter().cuMemcpyAsync(destination, source, bytes, stream()), "copy to or from the GPU");
      return;
    }
    CUcontext to_context = context_.reach(to.device);
    CUcontext from_context = context_.reach(from.device);
    check(context_.enter().cuMemcpyPeerAsync(destination, to_context, source, from_context, bytes, stream()),
          "copy between GPUs");
  }

  void fill(std::byte* to, uint32_t pattern, int width, int64_t count) override {
    const Api& cu = context_.enter();
    const auto with = [&](auto memset) {
      check(memset(device_pointer(to), pattern, count, stream()), "fill GPU memory");
    };
    switch (width) {
      case 1: return with(cu.cuMemsetD8Async);
      case 2: return with(cu.cuMemsetD16Async);
      default: return with(cu.cuMemsetD32Async);
    }
  }

  void attach(std::byte* allocation, driver::Attachment attachment) override {
    constexpr std::array kFlags{CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST, CU_MEM_ATTACH_SINGLE};
    check(context_.enter().cuStreamAttachMemAsync(stream(), device_pointer(allocation), 0,
                                                  kFlags.at(static_cast<size_t>(attachment))),
          "attach managed memory");
  }

  std::unique_ptr<driver::Recording> record(const driver::Code& code,
                                            std::span<const driver::BoundLaunch> launches) override {
    auto recording = std::make_unique<Recording>();
    const auto& loaded = static_cast<const Code&>(code);
    if (launches.size() == 1 && std::holds_alternative<plan::KernelCall>(launches[0].launch->call)) {
      recording->kernel.emplace(loaded, launches[0]);
    } else {
      recording->graph = recorder_.record(loaded, launches);
    }
    return recording;
  }

  void replay(const driver::Recording& recording) override {
    const Api& cu = context_.enter();
    const auto& own = static_cast<const Recording&>(recording);
    if (own.kernel) return own.kernel->queue(stream_.get(), ends_with_kernel_.exchange(true));
    check(cu.cuGraphLaunch(own.graph.get(), stream()), "launch a CUDA graph");
  }

  std::shared_ptr<driver::Event> mark() override {
    return std::make_shared<Event>(context_, stream(), CU_EVENT_DISABLE_TIMING);
  }
  std::shared_ptr<driver::Stamp> stamp() override {
    return std::make_shared<Event>(context_, stream(), CU_EVENT_DEFAULT);
  }

  void wait_for(const std::shared_ptr<driver::Event>& event) override {
    check(context_.enter().cuStreamWaitEvent(stream(), static_cast<const Event&>(*event).handle(), 0),
          "make a GPU stream wait");
  }

  bool is_idle() override { return is_finished(context_.enter().cuStreamQuery(stream())); }
  void synchronize() override { check(context_.enter().cuStreamSynchronize(stream()), kFinish); }

 private:
  /// For anything but the launch of a kernel.
  CUstream stream() {
    ends_with_kernel_ = false;
    return stream_.get();
  }

  Context& context_;
  Recorder recorder_;
  Staging staging_;
  Owned<CUstream> stream_;
  std::atomic<bool> ends_with_kernel_ = false;  ///< Staging calls in from several threads.
};

}  // namespace

std::unique_ptr<driver::Queue> create_queue(Context& context, bool urgent) {
  return std::make_unique<Queue>(context, urgent);
}

}  // namespace tjit::cuda
