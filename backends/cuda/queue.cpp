#include "backends/cuda/queue.hpp"

#include <array>
#include <functional>
#include <optional>

#include "backends/cuda/matmul.hpp"
#include "core/support/error.hpp"

namespace tjit::cuda {
namespace {

constexpr std::string_view kFinish = "finish the work on the GPU";

bool is_finished(CUresult answer) {
  if (answer == CUDA_ERROR_NOT_READY) return false;
  check(answer, kFinish);
  return true;
}

/// Recorded once and never again, because a wait binds to whichever record is the latest.
class Event : public driver::Event {
 public:
  Event(const Context& context, CUstream stream) : context_(context) {
    const Api& cu = context.enter();
    CUevent event = nullptr;
    check(cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create a GPU event");
    event_ = context.own(event, cu.cuEventDestroy);
    check(cu.cuEventRecord(event, stream), "record a GPU event");
  }

  CUevent handle() const { return event_.get(); }
  bool is_done() override { return is_finished(context_.enter().cuEventQuery(handle())); }
  void wait() override { check(context_.enter().cuEventSynchronize(handle()), kFinish); }

 private:
  const Context& context_;
  Owned<CUevent> event_;
};

struct Recording : driver::Recording {
  Owned<CUgraphExec> graph;
};

/// The arguments go as one buffer rather than one by one, so that the driver can check its size against the kernel's.
void launch_kernel(const Code::Kernel& kernel, const plan::KernelCall& call, std::span<void* const> pointers,
                   CUstream stream) {
  std::vector<uint64_t> words;
  words.reserve(pointers.size() + call.scalars.size());
  for (const void* pointer : pointers) words.push_back(device_pointer(pointer));
  for (const Scalar& scalar : call.scalars) words.push_back(scalar.bits);
  size_t bytes = words.size() * sizeof(uint64_t);
  std::array<void*, 5> arguments{CU_LAUNCH_PARAM_BUFFER_POINTER, words.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                                 CU_LAUNCH_PARAM_END};
  const plan::Kernel& shape = *kernel.launch_shape;
  check(api().cuLaunchKernel(kernel.function, shape.items, 1, 1, shape.threads, 1, 1, shape.scratch_bytes, stream,
                             nullptr, arguments.data()),
        fmt::format("launch kernel {}", shape.name));
}

class Queue : public driver::Queue {
 public:
  Queue(Context& context, bool urgent) : context_(context) {
    const Api& cu = context.enter();
    int lowest = 0;
    int highest = 0;
    CUstream stream = nullptr;
    check(cu.cuCtxGetStreamPriorityRange(&lowest, &highest), "read the GPU's priorities");
    check(cu.cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, urgent ? highest : lowest),
          "create a GPU stream");
    stream_ = context.own(stream, cu.cuStreamDestroy);
  }

  void copy(driver::Address to, driver::Address from, int64_t bytes) override {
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
    const Api& cu = context_.enter();
    std::vector<std::function<void()>> steps;
    steps.reserve(launches.size());
    for (const driver::BoundLaunch& launch : launches) steps.push_back(prepare(static_cast<const Code&>(code), launch));

    CUgraphExec executable = nullptr;
    check(cu.cuGraphInstantiateWithFlags(&executable, capture(steps).get(), 0), "build a CUDA graph");
    auto recording = std::make_unique<Recording>();
    recording->graph = context_.own(executable, cu.cuGraphExecDestroy);
    return recording;
  }

  void replay(const driver::Recording& recording) override {
    check(context_.enter().cuGraphLaunch(static_cast<const Recording&>(recording).graph.get(), stream()),
          "launch a CUDA graph");
  }

  std::shared_ptr<driver::Event> mark() override { return std::make_shared<Event>(context_, stream()); }

  void wait_for(const std::shared_ptr<driver::Event>& event) override {
    check(context_.enter().cuStreamWaitEvent(stream(), static_cast<const Event&>(*event).handle(), 0),
          "make a GPU stream wait");
  }

  bool is_idle() override { return is_finished(context_.enter().cuStreamQuery(stream())); }
  void synchronize() override { check(context_.enter().cuStreamSynchronize(stream()), kFinish); }

 private:
  CUstream stream() const { return stream_.get(); }

  /// Does now whatever a capture forbids, such as allocating, and gives the call that queues the launch.
  std::function<void()> prepare(const Code& code, const driver::BoundLaunch& bound) {
    if (const auto* call = std::get_if<plan::KernelCall>(&bound.launch->call)) {
      return [&, call] { launch_kernel(code.kernels[call->kernel], *call, bound.arguments, stream()); };
    }
    if (!matmul_) matmul_.emplace(context_, stream());
    return matmul_->prepare(std::get<plan::MatmulCall>(bound.launch->call), bound.arguments);
  }

  /// The mode is relaxed because cuBLASLt has not run yet, and may set itself up in its first call.
  Owned<CUgraph> capture(std::span<const std::function<void()>> steps) {
    const Api& cu = api();
    constexpr std::string_view kAction = "capture a CUDA graph";
    CUgraph graph = nullptr;
    check(cu.cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_RELAXED), kAction);
    try {
      for (const auto& step : steps) step();
    } catch (...) {
      if (cu.cuStreamEndCapture(stream(), &graph) == CUDA_SUCCESS) cu.cuGraphDestroy(graph);
      throw;
    }
    check(cu.cuStreamEndCapture(stream(), &graph), kAction);
    return context_.own(graph, cu.cuGraphDestroy);
  }

  Context& context_;
  Owned<CUstream> stream_;
  std::optional<MatmulLibrary> matmul_;
};

}  // namespace

std::unique_ptr<driver::Queue> create_queue(Context& context, bool urgent) {
  return std::make_unique<Queue>(context, urgent);
}

}  // namespace tjit::cuda
