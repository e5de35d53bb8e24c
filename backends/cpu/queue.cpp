#include "backends/cpu/queue.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <optional>

#include "backends/cpu/machine.hpp"
#include "backends/cpu/team.hpp"
#include "backends/cpu/worker.hpp"
#include "core/plan/arrange.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"
#include "core/support/sanitizer.hpp"

namespace tjit::cpu {
namespace {

/// A shared object that lives in an anonymous file.
class SharedObject {
 public:
  explicit SharedObject(std::string_view binary) : file_(File::in_memory("the compiled kernels")) {
    file_.write(0, bytes_of_text(binary));
    // The loader tells objects apart by path, so the file stays open, and keeps its number, while this one is loaded.
    handle_.reset(dlopen(file_.path_while_open().c_str(), RTLD_NOW));
    if (!handle_) unavailable("cannot load the compiled kernels: {}", dlerror());
  }

  KernelFunction find(const std::string& name) const {
    void* const symbol = dlsym(handle_.get(), name.c_str());
    if (symbol == nullptr) unavailable("the compiled kernels lack {}", name);
    return reinterpret_cast<KernelFunction>(symbol);
  }

 private:
  File file_;
  std::unique_ptr<void, int (*)(void*)> handle_{nullptr, dlclose};
};

struct CpuCode final : driver::Code {
  std::vector<SharedObject> modules;
  std::vector<Task> kernels;  ///< With no arguments or scratch memory yet.
  int64_t scratch_bytes = 0;  ///< The most that any kernel needs.
};

struct CpuRecording final : driver::Recording {
  std::vector<std::vector<void*>> arguments;
  std::vector<Task> tasks;
  std::shared_ptr<std::byte> scratch;
};

template <class Word>
void fill_with(std::byte* to, uint32_t pattern, int64_t count) {
  std::fill_n(reinterpret_cast<Word*>(to), count, static_cast<Word>(pattern));
}

struct PastEvent final : driver::Event {
  bool is_done() override { return true; }
  void wait() override {}
};

struct CpuStamp final : driver::Stamp {
  double milliseconds_since(const Stamp& earlier) const override {
    return std::chrono::duration<double, std::milli>(time - static_cast<const CpuStamp&>(earlier).time).count();
  }

  std::chrono::steady_clock::time_point time;
};

class CpuQueue final : public driver::Queue {
 public:
  explicit CpuQueue(const driver::QueueOptions& options) : team_(options.threads) {
    if (options.overlaps) worker_.emplace();
  }

  void copy(driver::Address to, driver::Address from, int64_t bytes) override {
    submit([=] { std::memcpy(to.pointer, from.pointer, bytes); });
  }

  void fill(std::byte* to, uint32_t pattern, int width, int64_t count) override {
    const auto fill_words = width == 1 ? fill_with<uint8_t> : width == 2 ? fill_with<uint16_t> : fill_with<uint32_t>;
    submit([=] { fill_words(to, pattern, count); });
  }

  /// All of a CPU's memory is already attached to everything.
  void attach(std::byte* /*allocation*/, driver::Attachment /*attachment*/) override {}

  std::unique_ptr<driver::Recording> record(const driver::Code& code,
                                            std::span<const driver::BoundLaunch> launches) override {
    const auto& loaded = static_cast<const CpuCode&>(code);
    if (loaded.scratch_bytes > scratch_bytes_) {
      scratch_ = allocate_pages(loaded.scratch_bytes * team_.threads());
      scratch_bytes_ = loaded.scratch_bytes;
    }
    auto recording = std::make_unique<CpuRecording>();
    recording->scratch = scratch_;
    for (const driver::BoundLaunch& bound : launches) {
      const auto& call = std::get<plan::KernelCall>(bound.launch->call);
      std::vector<void*>& arguments = recording->arguments.emplace_back(bound.arguments);
      for (const Scalar& scalar : call.scalars) arguments.push_back(std::bit_cast<void*>(scalar.bits));
      Task& task = recording->tasks.emplace_back(loaded.kernels[call.kernel]);
      task.arguments = arguments.data();
      task.scratch = reinterpret_cast<char*>(scratch_.get());
      task.scratch_bytes = scratch_bytes_;
    }
    return recording;
  }

  void replay(const driver::Recording& recording) override {
    submit([this, &recording] {
      for (const Task& task : static_cast<const CpuRecording&>(recording).tasks) {
        if (kIsSanitized) fence_scratch(task);
        team_.run(task);
      }
    });
  }

  std::shared_ptr<driver::Event> mark() override { return worker_ ? worker_->mark() : std::make_shared<PastEvent>(); }

  void wait_for(const std::shared_ptr<driver::Event>& event) override {
    submit([event] { event->wait(); });
  }

  std::shared_ptr<driver::Stamp> stamp() override {
    auto stamp = std::make_shared<CpuStamp>();
    submit([stamp] { stamp->time = std::chrono::steady_clock::now(); });
    return stamp;
  }

  bool is_idle() override { return mark()->is_done(); }

  void synchronize() override {
    if (worker_) worker_->mark()->wait();
  }

 private:
  void fence_scratch(const Task& task) const {
    forbid_bytes(task.scratch, task.scratch_bytes * team_.threads());
    for (int thread = 0; thread < team_.threads(); ++thread)
      allow_bytes(task.scratch + thread * task.scratch_bytes, task.own_scratch_bytes);
  }

  template <class Work>
  void submit(Work work) {
    worker_ ? worker_->submit(std::move(work)) : work();
  }

  std::shared_ptr<std::byte> scratch_;
  int64_t scratch_bytes_ = 0;
  Team team_;
  std::optional<Worker> worker_;
};

}  // namespace

std::unique_ptr<driver::Code> load_code(const plan::Plan& plan) {
  auto code = std::make_unique<CpuCode>();
  for (const plan::Module& module : plan.modules) code->modules.emplace_back(module.binary);
  for (const plan::Kernel& kernel : plan.kernels) {
    code->kernels.push_back({.function = code->modules[kernel.module].find(kernel.name),
                             .items = kernel.items,
                             .nanoseconds = plan::estimated_nanoseconds(kernel),
                             .own_scratch_bytes = kernel.scratch_bytes});
    code->scratch_bytes = std::max(code->scratch_bytes, plan::padded_bytes(kernel.scratch_bytes));
  }
  return code;
}

std::unique_ptr<driver::Queue> make_queue(const driver::QueueOptions& options) {
  return std::make_unique<CpuQueue>(options);
}

}  // namespace tjit::cpu
